//! TOML and JSON files as one kind of tree, in which every key knows its line.

use std::path::Path;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::limits;
use crate::model::{ConfigProblem, Source};

const MAX_DEPTH: usize = 64;

pub(super) struct Item {
    pub(super) key: String,
    pub(super) line: usize,
    pub(super) node: Node,
}

pub(super) enum Node {
    Table(Vec<Item>),
    Value(Value),
}

impl Node {
    pub(super) fn into_value(self) -> Value {
        match self {
            Self::Table(items) => items.into_iter().map(|item| (item.key, item.node.into_value())).collect(),
            Self::Value(value) => value,
        }
    }
}

/// Finds line numbers without rereading the text for each.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }
}

pub(super) fn parse_toml(path: &Path, text: &str) -> Result<Vec<Item>, ConfigProblem> {
    let lines = Lines::of(text);
    let table = DeTable::parse(text).map_err(|error| {
        let line = error.span().map(|span| lines.at(span.start));
        let written = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
        let cause =
            likely_cause(error.message(), written).map(|cause| format!("; {cause}")).unwrap_or_default();
        ConfigProblem::new(
            Source::file(path, line),
            format!("this is not valid TOML: {}{cause}", error.message()),
        )
    })?;
    let items = toml_items(table.get_ref(), &lines);
    check_lengths(path, &items).map(|()| items)
}

/// Why the line that was `written` may look right and still get the parser's `message`.
fn likely_cause(message: &str, written: &str) -> Option<String> {
    // These two come with text that was pasted from a page or a chat.
    if written.contains('\u{a0}') {
        Some("the line has a no-break space".to_owned())
    } else if written.contains(['“', '”', '‘', '’']) {
        Some("the line has curly quotes".to_owned())
    } else if message.contains("duplicate") {
        let key = written.split('=').next().unwrap_or_default().trim();
        Some(format!("`{key}` is also further up, so join the two"))
    } else {
        None
    }
}

fn check_lengths(path: &Path, items: &[Item]) -> Result<(), ConfigProblem> {
    for Item { key, line, node } in items {
        let problem = |message| ConfigProblem::new(Source::file(path, Some(*line)), message);
        limits::check_key(key).map_err(problem)?;
        match node {
            Node::Table(items) => check_lengths(path, items)?,
            Node::Value(value) => limits::check_value(value).map_err(problem)?,
        }
    }
    Ok(())
}

fn toml_items(table: &DeTable<'_>, lines: &Lines) -> Vec<Item> {
    let mut items: Vec<_> = table
        .iter()
        .map(|(key, value)| Item {
            key: key.get_ref().to_string(),
            line: lines.at(key.span().start),
            node: toml_node(value.get_ref(), lines),
        })
        .collect();
    items.sort_by_key(|item| item.line);
    items
}

fn toml_node(value: &DeValue<'_>, lines: &Lines) -> Node {
    Node::Value(match value {
        DeValue::Table(table) => return Node::Table(toml_items(table, lines)),
        DeValue::Array(array) => {
            array.iter().map(|item| toml_node(item.get_ref(), lines).into_value()).collect()
        }
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.as_str().into(), Value::from),
        DeValue::Float(number) => number.as_str().parse::<f64>().map_or(Value::Null, Value::from),
        DeValue::Datetime(time) => time.to_string().into(),
    })
}

/// Reads a file of JSON settings however its editor saved it, comments and trailing commas
/// included. `None` if there is no such file. This blocks.
pub fn read_json_settings(path: &Path) -> Result<Option<Value>, ConfigProblem> {
    super::text::read(path)?.map(|text| Ok(Node::Table(parse_json(path, &text)?).into_value())).transpose()
}

/// Comments and trailing commas are accepted.
pub(super) fn parse_json(path: &Path, text: &str) -> Result<Vec<Item>, ConfigProblem> {
    let problem = |line, message: String| ConfigProblem::new(Source::file(path, line), message);
    if json_depth(text) > MAX_DEPTH {
        return Err(problem(None, format!("it is nested more than {MAX_DEPTH} levels deep")));
    }
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options).map_err(|error| {
        problem(Some(error.line_display()), format!("this is not valid JSON: {}", error.kind()))
    })?;
    match parsed.value.map(|value| json_node(&value, &Lines::of(text))) {
        Some(Node::Table(items)) => check_lengths(path, &items).map(|()| items),
        None => Ok(Vec::new()),
        Some(Node::Value(_)) => Err(problem(Some(1), "it must hold a JSON object".to_owned())),
    }
}

/// Measured first, because the parser and our reading of its result both recurse.
fn json_depth(text: &str) -> usize {
    use jsonc_parser::tokens::Token;
    let mut scanner = jsonc_parser::Scanner::new(text, &Default::default());
    let (mut depth, mut deepest) = (0_usize, 0);
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::OpenBrace | Token::OpenBracket => depth += 1,
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn json_node(value: &jsonc_parser::ast::Value<'_>, lines: &Lines) -> Node {
    use jsonc_parser::ast::Value as Json;
    Node::Value(match value {
        Json::Object(object) => {
            let item = |property: &jsonc_parser::ast::ObjectProp<'_>| Item {
                key: property.name.as_str().to_owned(),
                line: lines.at(property.range.start),
                node: json_node(&property.value, lines),
            };
            return Node::Table(object.properties.iter().map(item).collect());
        }
        Json::Array(array) => array.elements.iter().map(|item| json_node(item, lines).into_value()).collect(),
        Json::StringLit(text) => text.value.as_ref().into(),
        Json::BooleanLit(flag) => flag.value.into(),
        Json::NumberLit(number) => serde_json::from_str(number.value).unwrap_or_else(|_| number.value.into()),
        Json::NullKeyword(_) => Value::Null,
    })
}
