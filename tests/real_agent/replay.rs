//! The plays, acted by shell scripts that print what the real agents were recorded to.

use super::conversations::recordings;
use super::play;
use crate::support::{Venue, World, has};

/// Keeps its conversation where the real agent does, and like that fails if it is asked for one that is gone.
/// It prints nothing unless it gets the flags that the recording was made with.
const UNATTENDED: &str = r#"
    case ${0##*/} in
        claude) store=~/.claude/projects/p flags='--output-format stream-json --verbose';;
        codex) store=~/.codex/sessions/2026 flags=--json;;
    esac
    case " $* " in *" $flags "*) ;; *) exit 9;; esac
    id=$(grep -o '[0-9a-f-]\{36\}' "$SIGNALS/1.jsonl" | head -n 1)
    mkdir -p "$store"
    case "$*" in
        *"resume $id"*) [ -e "$store/$id" ] || exit 1;;
        *) : > "$store/$id";;
    esac
    printf 'TURN %s\n' "$STRAWPOT_TASK" >> "$store/$id"; cp "$store/$id" "$SIGNALS/request"
    turn=$(grep -c '^TURN' "$store/$id")
    case $turn in 2) echo bleu > notes.txt;; 3) echo blue > notes.txt;; esac
    while IFS= read -r line; do
        case $line in *'Red or blue?'*) await progress-seen;; esac
        printf '%s\n' "$line"; printf '%s\n' "$line" >> "$store/$id"
    done < "$SIGNALS/$turn.jsonl""#;

/// Shows each recorded screen until the key or the message that the real agent got there. It runs the
/// hooks that it was given, as the real one would: none of them on an interrupt.
const AT_A_TERMINAL: &str = r#"
    show() { printf '\033]2;%s\007\033[H\033[2J%s' "$(head -n 1 "$SIGNALS/$1.txt")" "$(tail -n +2 "$SIGNALS/$1.txt")"; }
    key() { stty -icanon; [ "$(head -c 1 | od -An -tx1)" = ' 1b' ] || exit 9; stty icanon; }
    for argument; do case $argument in '{'*) settings=$argument;; notify=*) notify=${argument#notify=};; esac; done
    hook() { [ -z "$settings" ] || sh -c "$(printf %s "$settings" | jq -r ".hooks.$1[0].hooks[0].command")"; }
    stty -echo
    show prompt; key
    show interrupted; read -r line
    hook UserPromptSubmit < /dev/null; show working; echo "$line" > "$SIGNALS/request"; key
    show interrupted; read -r line
    show answered; hook Stop < "$SIGNALS/turn-ended.json"
    [ -z "$notify" ] || sh -c "$(printf %s "$notify" | jq -r '.[2]')" sh "$(cat "$SIGNALS/turn-ended.json")"
    read -r line"#;

fn cast(world: &World, agent: &str, script: &str) {
    world.spawn_with(r#"cp "$1"/* "$SIGNALS""#, &[recordings(agent).to_str().unwrap()]).finish().exits(0);
    world.install(agent, script);
}

fn converses(agent: &str, venues: impl Iterator<Item = Venue>) {
    for venue in venues {
        cast(&venue, agent, UNATTENDED);
        play::unattended(&venue, agent, "");
    }
}

#[test]
fn claudes_recording_converses_under_every_isolation() {
    converses("claude", Venue::all());
}

#[test]
fn codexs_recording_converses_under_every_isolation() {
    converses("codex", Venue::all());
}

#[test]
fn the_recorded_screens_show_a_prompt_and_an_interrupt() {
    for agent in ["claude", "codex"].into_iter().filter(|_| has("tmux") && has("jq")) {
        let world = World::new();
        cast(&world, agent, AT_A_TERMINAL);
        play::at_a_terminal(&world, agent, "LC_ALL=C.UTF-8", |_| ());
    }
}
