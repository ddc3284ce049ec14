//! All that strawpot knows about single coding agents: their flags, their output and their screens.
//!
//! Each agent has an [`AgentDriver`], which adds to its command line what makes it report. None edits a
//! file of the user's. Give [`drivers`] to [`Builder::drivers`](strawpot_orchestrator::Builder::drivers).

#![warn(missing_docs)]

mod arguments;
mod claude;
mod codex;
mod commit_message;
mod config_folder;
mod gemini;
mod opencode;
mod plain;
mod progress;
mod screen;
mod verbatim;

use std::sync::Arc;

use strawpot_orchestrator::AgentDriver;

/// What a lead's agent calls the MCP server that has its tools.
const TOOL_SERVER: &str = "strawpot";

/// A driver for the program of each preset.
pub fn drivers() -> Vec<Arc<dyn AgentDriver>> {
    vec![
        Arc::new(claude::Claude),
        Arc::new(codex::Codex),
        Arc::new(gemini::Gemini),
        Arc::new(opencode::Opencode),
        Arc::new(plain::Aider),
        Arc::new(plain::Plain("copilot")),
        Arc::new(plain::Plain("agy")),
    ]
}
