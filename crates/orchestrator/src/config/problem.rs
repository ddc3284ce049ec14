use crate::Source;

/// A setting, or a file of them, that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {message}")]
#[non_exhaustive]
pub struct ConfigProblem {
    pub origin: Source,
    pub message: String,
    /// The valid name that is closest to what was written.
    pub nearest: Option<String>,
}

impl ConfigProblem {
    pub fn new(origin: Source, message: impl Into<String>) -> Self {
        Self { origin, message: message.into(), nearest: None }
    }

    pub(crate) fn suggesting(self, nearest: Option<String>) -> Self {
        Self { nearest, ..self }
    }
}
