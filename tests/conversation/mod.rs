//! A session as a conversation: reports, resuming, messages, the inbox and notifications.

mod inbox;
mod names;
mod notifications;
mod presets;
mod reports;
mod resuming;
mod sending;

use crate::support::World;

/// An agent `chat` with conversations. It notes each of its runs in the signal `turns`, as `CONVERSATION: TASK`,
/// and then runs its task as a shell command.
const CHAT: &str = r#"
    agent = 'chat'
    agents.chat.task_command = ['chat', '', '{task}']
    agents.chat.resume_task_command = ['chat', '{conversation}', '{task}']
"#;

/// Makes `chat` the world's agent, and its sessions merge. `toml` is more of its config.
fn set_up_chat(world: &World, toml: &str) {
    world.configure(&format!("session.merge_strategy = 'merge'\n{CHAT}\n{toml}"));
    let script = r#"printf '%s: %s\n' "${1:-new}" "$2" >> "$SIGNALS/turns"
        report "{\"conversation\": \"${1:-c$(wc -l < "$SIGNALS/turns" | tr -d ' ')}\"}"
        case $STRAWPOT_FIX in '') eval "$2";; *) touch fixed;; esac"#;
    world.install("chat", script);
}

fn chat_world(toml: &str) -> World {
    let world = World::new();
    set_up_chat(&world, toml);
    world
}
