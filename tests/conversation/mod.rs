//! A session as a conversation: reports, resuming, messages, the inbox and notifications.

mod inbox;
mod names;
mod notifications;
mod presets;
mod reports;
mod resuming;
mod sending;

/// An agent `chat` with conversations. It notes each of its runs in the signal `turns`, as `CONVERSATION: TASK`,
/// and then runs its task as a shell command.
const CHAT: &str = r#"
    agent = 'chat'
    agents.chat.task_command = ['chat', '', '{task}']
    agents.chat.resume_task_command = ['chat', '{conversation}', '{task}']
"#;

fn install_chat(world: &crate::support::World) {
    let script = r#"printf '%s: %s\n' "${1:-new}" "$2" >> "$SIGNALS/turns"
        report "{\"conversation\": \"${1:-c$(wc -l < "$SIGNALS/turns" | tr -d ' ')}\"}"
        case $STRAWPOT_FIX in '') eval "$2";; *) touch fixed;; esac"#;
    world.install("chat", script);
}

/// A world whose agent is `chat`, and whose sessions merge. `toml` is more of its config.
fn chat_world(toml: &str) -> crate::support::World {
    let world = crate::support::World::new();
    world.configure(&format!("session.merge_strategy = 'merge'\n{CHAT}\n{toml}"));
    install_chat(&world);
    world
}
