//! Pointing Codex at the proxy that holds its key. It takes a base URL only as a setting.

use strawpot_orchestrator::{Enclosure, Invocation};
use toml::{Table, Value};

use super::{CONFIG, config};
use crate::arguments::Arguments;

const BUILT_IN: &str = "openai";
/// The built-in provider takes no key from a variable at a terminal, so one of ours takes its place.
const OURS: &str = "strawpot";

pub(super) fn point_at_proxy(invocation: &mut Invocation) {
    let Some(mut proxied) = invocation.proxied_key.take() else { return };
    // In a container it has a HOME of its own.
    let file = config::users().filter(|_| invocation.enclosure != Enclosure::Container);
    let mut arguments = Arguments(invocation);
    let flags = arguments.find(&CONFIG).into_iter().filter_map(|setting| as_table(&setting.value));
    let layers: Vec<Table> = file.into_iter().chain(flags).collect();
    let setting = |path: &[&str]| {
        let find = |layer: &Table| {
            let value = path[1..].iter().try_fold(layer.get(path[0])?, |table, key| table.get(key))?;
            value.as_str().map(str::to_owned)
        };
        layers.iter().rev().find_map(find)
    };

    let (url, variable) = (&proxied.url, proxied.variables.first().cloned().unwrap_or_default());
    let ours = match setting(&["model_provider"]).filter(|name| name != BUILT_IN) {
        None => {
            proxied.users_url = setting(&["openai_base_url"]);
            let provider = format!(r#"{{name="OpenAI",base_url="{url}",env_key="{}"}}"#, variable);
            vec![format!("model_provider={OURS}"), format!("model_providers.{OURS}={provider}")]
        }
        Some(name)
            if setting(&["model_providers", &name, "env_key"])
                .is_some_and(|it| proxied.variables.contains(&it)) =>
        {
            proxied.users_url = setting(&["model_providers", &name, "base_url"]);
            vec![format!("model_providers.{name}.base_url={url}")]
        }
        // A provider of the user's that needs none of those keys is reached like any other host.
        Some(_) => Vec::new(),
    };
    ours.iter().for_each(|setting| arguments.add(&["-c", setting]));
    invocation.proxied_key = Some(proxied);
}

/// Codex reads the value of a `-c` as TOML, and else as it stands.
fn as_table(setting: &str) -> Option<Table> {
    let (key, value) = setting.split_once('=')?;
    setting.parse().or_else(|_| format!("{key}={}", Value::from(value)).parse()).ok()
}

#[cfg(test)]
mod tests {
    use strawpot_orchestrator::ProxiedKey;

    use super::*;
    use crate::arguments::fixture::invocation;

    /// The flags that are added to a command with these, and where the key is then to go.
    fn pointed(flags: &str) -> (String, Option<String>) {
        let mut invocation = invocation(&format!("codex {flags}"));
        let (mut proxied, given) = (ProxiedKey::default(), invocation.command.len());
        (proxied.url, proxied.variables) = ("PROXY".into(), vec!["A".into(), "B".into()]);
        (invocation.enclosure, invocation.proxied_key) = (Enclosure::Container, Some(proxied));
        point_at_proxy(&mut invocation);
        let added = invocation.command[given..].join(" ".as_ref()).into_string().unwrap();
        (added, invocation.proxied_key.unwrap().users_url)
    }

    #[test]
    fn the_users_own_base_url_becomes_the_proxys() {
        let ours = r#"-c model_provider=strawpot -c model_providers.strawpot={name="OpenAI",base_url="PROXY",env_key="A"}"#;
        assert_eq!(pointed("exec"), (ours.into(), None));
        assert_eq!(pointed("-c openai_base_url=http://a"), (ours.into(), Some("http://a".into())));
        let own =
            |key| format!("-c model_provider=m -c model_providers.m={{base_url='http://m',env_key='{key}'}}");
        assert_eq!(
            pointed(&own("B")),
            ("-c model_providers.m.base_url=PROXY".into(), Some("http://m".into()))
        );
        assert_eq!(pointed(&own("OTHER")), (String::new(), None));
    }
}
