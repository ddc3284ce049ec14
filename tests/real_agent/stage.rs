//! A world in which a real agent talks to the scripted model.

use crate::support::server::Server;
use crate::support::{Ran, World};

pub(super) const KEY: &str = "sk-made-up-for-this-test";

/// A project with a file `notes.txt`, and the user's own settings for `agent`. The presets are untouched.
pub(super) struct Stage {
    pub(super) world: World,
    variables: String,
}

impl Stage {
    pub(super) fn new(world: World, agent: &str, model: &Server) -> Self {
        world.sh("echo old > notes.txt; git add notes.txt; git commit -qm notes");
        Self { variables: point_at(&world, agent, model), world }
    }

    /// Runs `command` with the key and the model's address. The limit only turns a hang into a failure.
    pub(super) fn run(&self, command: &str) -> Ran {
        self.world.run(&format!("{} timeout 300 {command}", self.variables))
    }
}

/// Sets `agent` up to talk to `model`, and returns the variables that it needs for that.
pub(super) fn point_at(world: &World, agent: &str, model: &Server) -> String {
    let installed = world.run(&format!("command -v {agent}")).status.success();
    assert!(installed, "{agent} is not on PATH; docs/testing.md says how to install it");
    let url = &model.url;
    match agent {
        "claude" => format!("ANTHROPIC_API_KEY={KEY} ANTHROPIC_BASE_URL={url}"),
        "aider" => format!("OPENAI_API_KEY={KEY} OPENAI_API_BASE={url}/v1 AIDER_EDIT_FORMAT=whole"),
        "codex" => {
            world.write(world.home.join(".codex/config.toml"), codex_config(model));
            format!("CODEX_API_KEY={KEY}")
        }
        _ => unreachable!("no script for {agent}"),
    }
}

/// The built-in provider would first spend seconds on trying WebSockets.
pub(super) fn codex_config(model: &Server) -> String {
    let provider = format!("name = 'scripted', base_url = '{}/v1', env_key = 'CODEX_API_KEY'", model.url);
    format!("model_provider = 'scripted'\nmodel_providers.scripted = {{ {provider} }}")
}
