//! The MCP server, and the leads that get it inside their sessions.

mod bounds;
mod client;
mod leads;
mod protocol;
mod tools;

use crate::support::World;

/// An agent that takes its task, or its message, for a script.
const AGENT: &str = r#"agent = 'script'
    agents.script.task_command = ['sh', '-ec', 'eval "$STRAWPOT_TASK"']"#;

fn world() -> World {
    let world = World::new();
    world.configure(AGENT);
    world
}
