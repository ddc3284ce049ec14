# All that strawpot needs in a namespace. Name your team's group below, and then:
#   kubectl apply --namespace NAMESPACE --filename rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: strawpot
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # A WebSocket starts with a GET, and newer servers ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
  # Only for `storage_class`.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, list, delete]
  # Only for `network.access = "none"`.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: strawpot
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: strawpot
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: strawpot-users
