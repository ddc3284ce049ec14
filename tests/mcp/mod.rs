//! The MCP server, and the leads that get it inside their sessions.

mod bounds;
mod client;
mod leads;
mod protocol;
mod tools;

/// An agent that takes its task, or its message, for a script.
const AGENT: &str = r#"agent = 'script'
    agents.script.task_command = ['sh', '-ec', 'eval "$STRAWPOT_TASK"']"#;
