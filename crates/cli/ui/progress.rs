//! A sign of life for steps that turn out to be slow. Quick ones show nothing.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::mutex::lock;

const TICK: Duration = Duration::from_millis(100);
const SLOW_AT_A_TERMINAL: Duration = Duration::from_millis(400);
const SLOW_IN_A_LOG: Duration = Duration::from_secs(2);

struct Step {
    label: String,
    began: Instant,
    shown: Option<ProgressBar>,
}

pub(super) struct Progress {
    step: Arc<Mutex<Option<Step>>>,
    ticker: Once,
}

impl Default for Progress {
    fn default() -> Self {
        Self { step: Arc::default(), ticker: Once::new() }
    }
}

impl Progress {
    pub(super) fn show(&self, label: &'static str) {
        self.hide();
        *lock(&self.step) = Some(Step { label: label.to_owned(), began: Instant::now(), shown: None });
        self.ticker.call_once(|| {
            let step = self.step.clone();
            let _ = std::thread::Builder::new().spawn(move || {
                loop {
                    std::thread::sleep(TICK);
                    if let Some(step) = lock(&step).as_mut() {
                        step.tick();
                    }
                }
            });
        });
    }

    /// Says more about the present step. A log gets a line every few seconds.
    pub(super) fn update(&self, label: String) {
        if lock(&self.step).is_none() {
            self.show("");
        }
        if let Some(step) = lock(&self.step).as_mut() {
            step.label = label;
            if !stderr().is_terminal() && (step.shown.is_none() || step.began.elapsed() > SLOW_IN_A_LOG) {
                let _ = writeln!(stderr(), "{}", step.label);
                (step.began, step.shown) = (Instant::now(), Some(ProgressBar::hidden()));
            }
        }
    }

    pub(super) fn hide(&self) {
        if let Some(bar) = lock(&self.step).take().and_then(|step| step.shown) {
            bar.finish_and_clear();
        }
    }

    /// Keeps the spinner out of the way of `print`.
    pub(super) fn around(&self, print: impl FnOnce()) {
        match lock(&self.step).as_ref().and_then(|step| step.shown.as_ref()) {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

impl Step {
    fn tick(&mut self) {
        let (elapsed, at_terminal) = (self.began.elapsed(), stderr().is_terminal());
        match &self.shown {
            Some(bar) => bar.set_message(format!("{} ({} s)", self.label, elapsed.as_secs())),
            None if at_terminal && elapsed > SLOW_AT_A_TERMINAL => {
                self.shown = Some(
                    ProgressBar::new_spinner().with_style(
                        ProgressStyle::with_template("{spinner} {wide_msg}")
                            .unwrap_or_else(|_| ProgressStyle::default_spinner()),
                    ),
                )
            }
            None if elapsed > SLOW_IN_A_LOG => {
                let _ = writeln!(stderr(), "{}...", self.label);
                self.shown = Some(ProgressBar::hidden());
            }
            None => {}
        }
        if let Some(bar) = &self.shown {
            bar.tick();
        }
    }
}
