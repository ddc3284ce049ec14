//! The terminal that an interactive agent runs in, where a frontend can read it and type into it.

use std::io;

/// The terminal that this process lends to an interactive agent. Its methods may block.
pub trait Terminal: Send + Sync {
    /// What it shows now. `None` if that cannot be told, or if another program has it for the moment.
    fn screen(&self) -> Option<Screen>;

    /// Types `text` and Enter. After an error, nothing must have been typed.
    fn enter(&self, text: &str) -> io::Result<()>;

    /// Whether its program gets input a line at a time, rather than key by key.
    fn reads_by_line(&self) -> bool;

    /// How many typed bytes no program has read yet.
    fn unread(&self) -> usize;

    /// Throws those away, with any that are still on their way, so that no other program gets them.
    fn drop_unread(&self);
}

/// What a [`Terminal`] shows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Screen {
    /// The title that the program has given it.
    pub title: String,
    /// Its rows as plain text, one to a line.
    pub text: String,
}

impl Screen {
    /// A screen with this title and these rows.
    pub fn new(title: impl Into<String>, text: impl Into<String>) -> Self {
        Self { title: title.into(), text: text.into() }
    }
}
