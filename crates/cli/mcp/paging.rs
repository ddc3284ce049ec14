//! Cutting a result into pages that a model's client accepts. Each page is JSON of the same shape as the whole.
//!
//! Nothing is stored: the result is made anew for each page, and a cursor says where to go on.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value};

use crate::failure::Failure;

/// Claude Code takes 25,000 tokens, and no token has less than a byte. The rest is for notes.
const PAGE_BYTES: usize = 20_000;
/// A field of an object that is no longer than this is on each of its pages.
const SHORT_BYTES: usize = 400;
/// A text is cut at its line breaks, and after so many characters without one.
const LONGEST_PIECE: usize = 1000;

pub(super) struct Page {
    pub(super) value: Value,
    pub(super) next_cursor: Option<String>,
}

/// The page of `whole` that begins at `cursor`.
pub(super) fn page(whole: Value, cursor: Option<&str>) -> Result<Page, Failure> {
    match whole {
        Value::Array(items) => of_list(items, cursor),
        Value::Object(fields) => of_object(fields, cursor),
        value => Ok(Page { value, next_cursor: None }),
    }
}

fn size(value: &Value) -> usize {
    value.to_string().len() + 1
}

fn stale() -> Failure {
    Failure::usage("bad_cursor", "The result has changed, or that is not its cursor. Ask again without one")
}

/// An item that is longer than a page is cut to its first, and gets a `next_cursor` of its own.
fn of_list(items: Vec<Value>, cursor: Option<&str>) -> Result<Page, Failure> {
    let first = cursor.map_or(Ok(0), str::parse::<usize>).map_err(|_| stale())?;
    let (mut taken, mut used) = (Vec::new(), 0);
    for (position, item) in items.into_iter().enumerate().skip(first) {
        let Page { value: mut item, next_cursor } = page(item, None)?;
        next_cursor.map(|cursor| item.as_object_mut()?.insert("next_cursor".to_owned(), cursor.into()));
        used += size(&item);
        if used > PAGE_BYTES && !taken.is_empty() {
            return Ok(Page { value: taken.into(), next_cursor: Some(position.to_string()) });
        }
        taken.push(item);
    }
    Ok(Page { value: taken.into(), next_cursor: None })
}

/// Its long texts and lists are dealt out over the pages, the shortest first. Joined again, they are whole.
fn of_object(mut fields: Map<String, Value>, cursor: Option<&str>) -> Result<Page, Failure> {
    if cursor.is_none()
        && fields.iter().map(|(name, value)| name.len() + size(value)).sum::<usize>() <= PAGE_BYTES
    {
        return Ok(Page { value: fields.into(), next_cursor: None });
    }
    let mut long: Vec<_> =
        fields.iter_mut().filter_map(|(name, value)| Some((name.clone(), take_if_long(value)?))).collect();
    long.sort_by_cached_key(|(_, value)| size(value));
    // Pieces of two versions must not pass for one patch.
    let mut digest = DefaultHasher::new();
    long.hash(&mut digest);
    let version = format!("{:x}-", digest.finish());
    let first =
        cursor.map_or(Some(0), |cursor| cursor.strip_prefix(&version)?.parse().ok()).ok_or_else(stale)?;

    let mut value = Value::from(fields);
    let mut used = size(&value);
    let all = long.iter().flat_map(|(name, whole)| pieces(whole).map(move |piece| (name, piece)));
    for (position, (name, piece)) in all.enumerate().skip(first) {
        used += size(&piece);
        if used > PAGE_BYTES && position > first {
            return Ok(Page { value, next_cursor: Some(format!("{version}{position}")) });
        }
        match (&mut value[name], piece) {
            (Value::String(text), Value::String(more)) => text.push_str(&more),
            (list, item) => list.as_array_mut().into_iter().for_each(|list| list.push(item.clone())),
        }
    }
    Ok(Page { value, next_cursor: None })
}

/// Leaves an empty text or list in its place.
fn take_if_long(value: &mut Value) -> Option<Value> {
    match value {
        _ if size(value) <= SHORT_BYTES => None,
        Value::String(text) => Some(std::mem::take(text).into()),
        Value::Array(items) => Some(std::mem::take(items).into()),
        _ => None,
    }
}

fn pieces(whole: &Value) -> impl Iterator<Item = Value> {
    let lines = whole.as_str().unwrap_or_default().split_inclusive('\n');
    let parts = lines.flat_map(|mut line| {
        std::iter::from_fn(move || {
            let part;
            (part, line) = line.split_at(line.floor_char_boundary(LONGEST_PIECE));
            (!part.is_empty()).then(|| part.into())
        })
    });
    parts.chain(whole.as_array().into_iter().flatten().cloned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pages(whole: &Value) -> Vec<Value> {
        let first = page(whole.clone(), None).unwrap();
        let next = |last: &Page| Some(page(whole.clone(), Some(last.next_cursor.as_ref()?)).unwrap());
        let pages: Vec<_> = std::iter::successors(Some(first), next).map(|page| page.value).collect();
        assert!(pages.iter().all(|page| size(page) < PAGE_BYTES + 500));
        pages
    }

    #[test]
    fn the_pages_of_an_object_join_up_to_the_whole() {
        let patch = ["+a line\n".repeat(5000), "é\u{1}".repeat(20_000)].concat();
        let files = Vec::from_iter((0..2000).map(|number| json!({ "path": number })));
        let pages = pages(&json!({ "id": "x", "patch": patch, "files": files }));
        assert!(pages.len() > 5 && pages.iter().all(|page| page["id"] == "x"));
        assert_eq!(String::from_iter(pages.iter().map(|page| page["patch"].as_str().unwrap())), patch);
        assert_eq!(
            Vec::from_iter(pages.iter().flat_map(|page| page["files"].as_array().unwrap().clone())),
            files
        );
    }

    #[test]
    fn a_list_is_paged_by_its_items_and_a_huge_item_is_cut() {
        let mut items = vec![json!({ "task": "t".repeat(3000) }); 20];
        items[7] = json!({ "task": "t".repeat(50_000), "last_message": "m".repeat(5000) });
        let joined =
            Vec::from_iter(pages(&json!(items)).iter().flat_map(|page| page.as_array().unwrap().clone()));
        assert_eq!((&joined[..7], &joined[8..]), (&items[..7], &items[8..]));
        assert_eq!(joined[7]["last_message"], items[7]["last_message"]);
        assert!(page(items[7].clone(), joined[7]["next_cursor"].as_str()).is_ok());
    }

    #[test]
    fn a_cursor_is_refused_once_the_result_has_changed() {
        let cursor = page(json!({ "patch": "a\n".repeat(30_000) }), None).unwrap().next_cursor;
        let changed = page(json!({ "patch": "b\n".repeat(30_000) }), cursor.as_deref());
        assert_eq!(changed.err().unwrap().code, "bad_cursor");
    }
}
