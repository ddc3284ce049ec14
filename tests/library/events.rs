//! Following the event log.

use serde_json::{Value, json};
use strawpot_orchestrator::{EventKind, Events, Exit, Interrupt, SessionEvent, State};

use super::program::{as_program, session, sh};

/// The events up to the one by which `last` has finished and been cleaned up.
async fn events_until_end_of(events: &mut Events, last: &str) -> Vec<SessionEvent> {
    let mut seen = Vec::new();
    loop {
        let event = events.next().await.unwrap().unwrap();
        let has_ended = matches!(event.kind, EventKind::Changed { state, has_environment: false, .. } if state.is_finished());
        let is_last = has_ended && event.session == last;
        seen.push(event);
        if is_last {
            return seen;
        }
    }
}

/// Each of a session's events in a word or two.
fn story_of(session: &str, events: &[SessionEvent]) -> Vec<String> {
    let words = |event: Value| {
        let parts = ["event", "state", "step"].map(|key| event[key].as_str().unwrap_or_default().to_owned());
        parts.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    events.iter().filter(|event| event.session == session).map(|event| words(json!(event))).collect()
}

#[test]
fn events_name_their_session_and_come_from_every_process() {
    as_program(async |strawpot| {
        strawpot.start(session("earlier", "true")).await.unwrap();
        let mut events = strawpot.events().await.unwrap();
        let ours = strawpot.start(session("ours", "echo x > a")).await.unwrap();
        sh("echo edit >> f; strawpot start --name theirs --merge-strategy merge -- touch b");
        let events = events_until_end_of(&mut events, "theirs").await;

        assert_eq!(story_of("earlier", &events), [""; 0]);
        let expected = [
            "changed running",
            "working create",
            "working provision",
            "started",
            "agent_started",
            "working stop",
            "agent_ended",
            "working capture",
            "working land",
            "changed landed",
            "working destroy",
            "changed landed",
        ];
        for session in ["ours", "theirs"] {
            let story = story_of(session, &events);
            let mut rest = story.iter();
            assert!(expected.iter().all(|step| rest.any(|told| told == step)), "{story:#?}");
        }
        assert!(events.iter().all(|event| (event.session == "ours") == (event.uid == ours.uid)));
        let told = |session: &str, is_it: fn(&EventKind) -> bool| {
            events.iter().any(|event| event.session == session && is_it(&event.kind))
        };
        assert!(told("ours", |kind| matches!(kind, EventKind::AgentEnded { exit: Exit::Code(0), .. })));
        assert!(told(
            "theirs",
            |kind| matches!(kind, EventKind::Notice { message, .. } if message.contains("1 uncommitted change"))
        ));
    });
}

#[test]
fn the_log_holds_no_command_and_a_follower_passes_over_lines_that_it_cannot_read() {
    as_program(async |strawpot| {
        sh("mkdir -p ~/.strawpot; echo 'session.setup = \"true hunter2\"' > ~/.strawpot/config.toml");
        let mut events = strawpot.events().await.unwrap();
        strawpot.start(session("first", "true hunter2")).await.unwrap();
        sh(
            r#"printf '{"cut short\n{"event":"from_a_newer_strawpot"}\n' >> ~/.strawpot/projects/$(ls ~/.strawpot/projects)/events.jsonl"#,
        );
        strawpot.start(session("second", "true")).await.unwrap();

        let events = events_until_end_of(&mut events, "second").await;
        assert!(story_of("first", &events).contains(&"working setup".to_owned()));
        assert!(matches!(events.last().unwrap().kind, EventKind::Changed { state: State::Unchanged, .. }));
        assert!(!sh("cat ~/.strawpot/projects/*/events.jsonl").contains("hunter2"));
    });
}

#[test]
fn a_start_that_is_rolled_back_says_so_and_an_interrupt_ends_the_events() {
    as_program(async |strawpot| {
        let interrupt = Interrupt::default();
        let mut events = strawpot.with_interrupt(interrupt.clone()).events().await.unwrap();
        let mut options = session("s", "");
        options.agent.command = vec!["./no-such-program".into()];
        strawpot.start(options).await.unwrap_err();

        while events.next().await.unwrap().unwrap().kind != EventKind::Forgotten {}
        interrupt.raise();
        assert_eq!(events.next().await.unwrap(), None);
    });
}
