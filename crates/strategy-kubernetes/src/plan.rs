//! Settling what a session's pod will be, before anything of it exists. The plan is saved, to make the pod again.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strawpot_orchestrator::{Environment, NetworkAccess, StrategyResult, blocking};

use crate::cluster::{Address, Kind};
use crate::settings::{Settings, unusable};
use crate::{manifest, unavailable};

const LARGEST_TEMPLATE: u64 = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) address: Address,
    pub(crate) name: String,
    pub(crate) pod: Value,
    pub(crate) claim: Option<Value>,
    pub(crate) policy: Option<Value>,
}

impl Plan {
    pub(crate) async fn make(environment: &Environment) -> StrategyResult<Self> {
        if environment.network == NetworkAccess::Allowlist {
            return Err(unavailable(
                "The isolation `kubernetes` cannot enforce an allow-list: a cluster's network policies know no host names",
                "Set `network.access` to \"none\" or \"open\", or choose another isolation.",
            ));
        }
        let (settings, top) = (Settings::read(&environment.settings)?, environment.provisions.source.clone());
        let (settings, address, template) = blocking(move || {
            let template =
                settings.pod_template.as_ref().map_or(Ok(json!({})), |text| read_template(text, &top))?;
            let address = Address::find(settings.context.as_deref(), settings.namespace.as_deref())?;
            Ok((settings, address, template))
        })
        .await?;

        let name = manifest::name_of(&environment.name);
        // `verify` runs on no branch, and leaves nothing to keep.
        let is_for_verify = environment.branch.is_none() && environment.commit.is_some();
        let class = settings.storage_class.as_ref().filter(|_| !is_for_verify);
        Ok(Self {
            address,
            pod: manifest::pod(&name, &settings, template, class.is_some()),
            claim: class.map(|class| manifest::claim(&name, class, &settings.storage)),
            policy: environment
                .network
                .is_closed()
                .then(|| manifest::network_policy(&name, &environment.name)),
            name,
        })
    }

    pub(crate) fn objects(&mut self) -> impl Iterator<Item = &mut Value> {
        [Some(&mut self.pod), self.claim.as_mut(), self.policy.as_mut()].into_iter().flatten()
    }

    /// The kinds of objects that it has.
    pub(crate) fn needs(&self) -> Vec<Kind> {
        let kinds =
            [(Kind::Pod, true), (Kind::Claim, self.claim.is_some()), (Kind::Policy, self.policy.is_some())];
        kinds.into_iter().filter(|(_, is_needed)| *is_needed).map(|(kind, _)| kind).collect()
    }

    /// A field of our container, by its JSON pointer.
    pub(crate) fn container(&self, pointer: &str) -> Option<&str> {
        self.pod["spec"]["containers"][0].pointer(pointer)?.as_str()
    }
}

/// `setting` is the template itself, or else the path of its file from the checkout's `top`.
fn read_template(setting: &str, top: &Path) -> StrategyResult<Value> {
    let mut text = String::new();
    let is_inline = setting.trim().contains(['\n', '{']);
    let name =
        if is_inline { "`pod_template`".to_owned() } else { format!("`pod_template` ({})", setting.trim()) };
    if is_inline {
        text = setting.to_owned();
    } else {
        let path = Path::new(setting.trim());
        let file = strawpot_fs::in_home(path).unwrap_or_else(|| top.join(path));
        let read = file.canonicalize().and_then(|file| strawpot_fs::open_regular(&file));
        read.and_then(|file| file.take(LARGEST_TEMPLATE + 1).read_to_string(&mut text))
            .map_err(|error| unusable(format!("{name} cannot be read: {error}")))?;
    }
    if text.len() as u64 > LARGEST_TEMPLATE {
        return Err(unusable(format!("{name} is larger than 1 MiB")));
    }
    let template: Value =
        serde_saphyr::from_str(&text).map_err(|error| unusable(format!("{name} is not YAML: {error}")))?;
    let is_known = |(key, value): (&String, &Value)| match key.as_str() {
        "metadata" | "spec" => value.is_object(),
        "kind" => value == "Pod",
        other => other == "apiVersion",
    };
    let has_containers = template["spec"]
        .get("containers")
        .is_none_or(|list| list.as_array().is_some_and(|containers| containers.iter().all(Value::is_object)));
    if !template.as_object().is_some_and(|keys| keys.iter().all(is_known)) || !has_containers {
        return Err(unusable(format!(
            "{name} must be a part of a Pod, with `metadata` and `spec` at its top"
        )));
    }
    Ok(template)
}
