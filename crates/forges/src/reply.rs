//! Reading an API's reply, in which any field may be null or missing.

use serde::de::DeserializeOwned;
use serde_json::Value;
use strawpot_orchestrator::{Comment, ForgeError, Thread};

/// Each JSON value in `output`. A program that pages prints one for each page.
pub(crate) fn values(output: &str) -> Result<Vec<Value>, ForgeError> {
    let values = serde_json::Deserializer::from_str(output).into_iter().collect::<Result<_, _>>();
    values.map_err(|_| not_understood())
}

pub(crate) fn value(output: &str) -> Result<Value, ForgeError> {
    values(output)?.pop().ok_or_else(not_understood)
}

pub(crate) fn not_understood() -> ForgeError {
    ForgeError::Other("the forge's reply was not understood".to_owned())
}

/// The field as a `T`, or else the default.
pub(crate) fn field<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

pub(crate) fn comment(author: &Value, body: &Value, at: &Value) -> Comment {
    let mut comment = Comment::default();
    (comment.author, comment.body, comment.at) = (field(author), field(body), field(at));
    comment
}

/// A comment that nobody can resolve; `None` if it says nothing.
pub(crate) fn lone(comment: Comment) -> Option<Thread> {
    let mut thread = Thread::default();
    thread.comments.extend((!comment.body.trim().is_empty()).then_some(comment));
    (!thread.comments.is_empty()).then_some(thread)
}
