//! From TOML or JSON text to a tree.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ast};
use serde_json::Number;
use spraynet_transport::units::Bytes;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Entry, Node, Place, Problem, Source, Value};

/// Room for a ring order of a million ranks.
const LARGEST_CONFIG: Bytes = Bytes(16 << 20);

impl Node {
    /// Reads a config file.
    pub fn load(path: &Path) -> Result<Self, Problem> {
        Self::parse(&Source::read(path, LARGEST_CONFIG)?)
    }

    /// Parses a config: as JSON if it opens with a brace, which TOML cannot.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Problem> {
        if source.text().len() as u64 > LARGEST_CONFIG.0 {
            let cause = format!("a config may have at most {LARGEST_CONFIG}");
            return Err(Problem::new(cause).at(&source.whole()));
        }
        let value =
            if opens_with_brace(source.text()) { parse_json(source)? } else { parse_toml(source)? };
        Ok(Self { value, place: source.whole() })
    }
}

/// After any comments, of either language.
fn opens_with_brace(mut text: &str) -> bool {
    while let Some(comment) = text.trim_start().strip_prefix('#') {
        text = comment.split_once('\n').map_or("", |(_, rest)| rest);
    }
    let mut scanner = Scanner::new(text, &<_>::default());
    loop {
        match scanner.scan() {
            Ok(Some(Token::CommentLine(_) | Token::CommentBlock(_))) => {}
            first => return matches!(first, Ok(Some(Token::OpenBrace))),
        }
    }
}

fn parse_toml(source: &Arc<Source>) -> Result<Value, Problem> {
    let table = DeTable::parse(source.text()).map_err(|error| {
        let place = error.span().map_or_else(|| source.whole(), |span| source.place(span));
        let problem = Problem::new(format!("invalid TOML: {}", error.message())).at(&place);
        let value = place.excerpt().line.split_once('=').map(|(_, value)| value);
        match value.filter(|value| !value.contains('"') && value.contains(char::is_alphabetic)) {
            Some(_) => problem.cure("names and quantities need quotes, as in rate = \"100Gbps\""),
            None => problem,
        }
    })?;
    toml_table(table.into_inner(), &|span| source.place(span))
}

type Locate<'a> = &'a dyn Fn(std::ops::Range<usize>) -> Place;

fn toml_table(table: DeTable<'_>, locate: Locate<'_>) -> Result<Value, Problem> {
    let entries = table.into_iter().map(|(key, value)| {
        let place = locate(key.span());
        Ok(Entry { key: key.into_inner().into_owned(), place, node: from_toml(value, locate)? })
    });
    entries.collect::<Result<_, _>>().map(Value::Table)
}

pub(super) fn from_toml(value: Spanned<DeValue<'_>>, locate: Locate<'_>) -> Result<Node, Problem> {
    let place = locate(value.span());
    let value = match value.into_inner() {
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Boolean(flag) => Value::Flag(flag),
        DeValue::Integer(integer) => {
            let wide = i128::from_str_radix(integer.as_str(), integer.radix()).ok();
            number(wide.and_then(Number::from_i128), &place)?
        }
        DeValue::Float(float) => {
            number(float.as_str().parse().ok().and_then(Number::from_f64), &place)?
        }
        DeValue::Datetime(date) => Value::Text(date.to_string()),
        DeValue::Array(items) => {
            let items = items.into_iter().map(|item| from_toml(item, locate));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => toml_table(table, locate)?,
    };
    Ok(Node { value, place })
}

/// `8.0` and `1e6` become the integers that they are, so that keys that count accept them.
fn number(number: Option<Number>, place: &Place) -> Result<Value, Problem> {
    let number = number.ok_or_else(|| {
        Problem::new("this is not a finite number that fits in 64 bits").at(place)
    })?;
    let float = number.as_f64().filter(|_| number.is_f64());
    let whole = float.filter(|&float| float < u64::MAX as f64 && float == float as u64 as f64);
    Ok(Value::Number(whole.map_or(number, |whole| (whole as u64).into())))
}

fn parse_json(source: &Arc<Source>) -> Result<Value, Problem> {
    let parsed = jsonc_parser::parse_to_ast(source.text(), &<_>::default(), &<_>::default());
    let parsed = parsed.map_err(|error| {
        let problem = Problem::new(format!("invalid JSON: {}", error.kind()))
            .at(&place_of(&error.range(), source));
        match source.text().get(error.range().start..) {
            Some(rest) if rest.starts_with('#') => problem.cure("start a comment with //, not #"),
            _ => problem,
        }
    })?;
    parsed.value.map_or(Ok(Value::Null), |value| Ok(from_json(value, source)?.value))
}

fn place_of(ranged: &impl Ranged, source: &Arc<Source>) -> Place {
    source.place(ranged.start()..ranged.end())
}

fn from_json(value: ast::Value<'_>, source: &Arc<Source>) -> Result<Node, Problem> {
    let place = place_of(&value, source);
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Flag(flag.value),
        ast::Value::NumberLit(digits) => number(digits.value.parse().ok(), &place)?,
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::Array(array) => {
            let items = array.elements.into_iter().map(|item| from_json(item, source));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(object) => {
            let mut seen = HashSet::new();
            let entries = object.properties.into_iter().map(|property| {
                let place = place_of(&property.name, source);
                let key = property.name.into_string();
                if !seen.insert(key.clone()) {
                    let problem = Problem::new(format!("duplicate key `{key}`"));
                    return Err(problem.at(&place).cure("keep one of the two"));
                }
                Ok(Entry { key, place, node: from_json(property.value, source)? })
            });
            Value::Table(entries.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { value, place })
}
