//! Converts one scenario source, TOML text or the keys of a [`Test`](crate::Test), into layers.

use std::ops::Range;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::layer::{Entry, LIST_KEYS, Layer};
use super::{Purpose, distribution, mutations};
use crate::error::{Error, SourceLocation, find_named};

/// The version of the scenario format that this build reads.
const VERSION: i64 = 1;
const MAX_VARIANTS: usize = 256;

/// One scenario source, before its `extends` is resolved.
#[derive(Clone)]
pub struct Document {
    pub description: String,
    pub purpose: Purpose,
    pub extends: Vec<(String, SourceLocation)>,
    pub layer: Layer,
    /// In source order. Each layer still contains its `extends`.
    pub variants: Vec<(String, Layer)>,
}

impl Document {
    pub fn parse(file: &str, text: &str) -> Result<Document, Error> {
        // The parser would keep carriage returns inside a multi-line string.
        let text = &text.replace("\r\n", "\n");
        let source = Source {
            name: file,
            line_ends: Some(text.match_indices('\n').map(|(offset, _)| offset).collect()),
        };
        let table = DeTable::parse(text).map_err(|cause| source.describe_error(&cause))?;
        let mut document = source.read_document(table.into_inner())?;
        check_version(document.layer.take("version")?).map_err(|error| error.at(&file.into()))?;
        Ok(document)
    }

    /// Builds a document from a table that has no line numbers. `name` is its source location.
    pub fn from_table(name: &str, table: DeTable) -> Result<Document, Error> {
        let line_ends = None;
        Source { name, line_ends }.read_document(table)
    }
}

fn check_version(version: Option<(i64, SourceLocation)>) -> Result<(), Error> {
    match version {
        Some((VERSION, _)) => Ok(()),
        Some((other, location)) => {
            let message =
                format!("this seedfall reads scenarios of `version` {VERSION}, not {other}");
            Err(Error::new(message).at(&location))
        }
        None => Err(Error::new(format!(
            "a scenario must begin with `version = {VERSION}`"
        ))),
    }
}

struct Source<'a> {
    name: &'a str,
    line_ends: Option<Vec<usize>>,
}

impl Source<'_> {
    fn locate(&self, span: Range<usize>) -> SourceLocation {
        let Some(line_ends) = &self.line_ends else {
            return self.name.into();
        };
        let line = 1 + line_ends.partition_point(|end| *end < span.start);
        format!("{}:{line}", self.name).into()
    }

    fn describe_error(&self, cause: &toml::de::Error) -> Error {
        let location = (cause.span()).map_or(self.name.into(), |span| self.locate(span));
        Error::new(format!("not valid TOML: {}", cause.message())).at(&location)
    }

    fn read_document(&self, mut table: DeTable) -> Result<Document, Error> {
        let variants = table.remove("variants");
        let mut layer = self.read_layer(table)?;
        let purpose = layer.take::<String>("purpose")?.map(|(name, location)| {
            find_named("purpose", &name, Purpose::ALL, |it| it.name())
                .map_err(|it| it.at(&location))
        });
        let description = layer.take("description")?.map(|(text, _)| text);
        Ok(Document {
            description: description.unwrap_or_default(),
            purpose: purpose.transpose()?.unwrap_or(Purpose::Test),
            extends: layer.take_list("extends")?,
            variants: variants.map_or(Ok(Vec::new()), |it| self.read_variants(it))?,
            layer,
        })
    }

    fn read_entry(&self, value: Spanned<DeValue>) -> Result<Entry, Error> {
        let location = self.locate(value.span());
        let value = toml::Value::deserialize(value.into_deserializer());
        Ok(Entry::new(
            value.map_err(|cause| self.describe_error(&cause))?,
            location,
        ))
    }

    fn read_layer(&self, table: DeTable) -> Result<Layer, Error> {
        let mut layer = Layer::default();
        self.flatten_table("", table, &mut layer)?;
        Ok(layer)
    }

    fn flatten_table(&self, prefix: &str, table: DeTable, layer: &mut Layer) -> Result<(), Error> {
        let is_distribution = |table: &DeTable| {
            distribution::KEYS
                .iter()
                .any(|key| table.contains_key(*key))
        };
        for (name, value) in table {
            let (key, location) = ([prefix, name.get_ref()].concat(), self.locate(name.span()));
            let subtable = value.get_ref().as_table().filter(|it| !is_distribution(it));
            let is_duplicate = if key == "extends" || LIST_KEYS.contains(&key.as_str()) {
                let items = match value.get_ref() {
                    DeValue::Array(items) => items.iter().cloned().collect(),
                    _ => vec![value],
                };
                let items: Result<_, _> = items.into_iter().map(|it| self.read_entry(it)).collect();
                layer.lists.insert(key.clone(), items?).is_some()
            } else if let Some(subtable) = subtable {
                if subtable.is_empty() && mutations::strip_table(prefix) == Some("") {
                    return Err(Error::new(format!("`{key}` is empty")).at(&location));
                }
                self.flatten_table(&format!("{key}."), subtable.clone(), layer)?;
                false
            } else {
                let entry = Entry::new(self.read_entry(value)?.value, location.clone());
                layer.entries.insert(key.clone(), entry).is_some()
            };
            // TOML distinguishes `"a.b"` from `a.b`, but both flatten to the same key.
            if is_duplicate {
                return Err(Error::new(format!("`{key}` is given twice")).at(&location));
            }
        }
        Ok(())
    }

    fn read_variants(&self, value: Spanned<DeValue>) -> Result<Vec<(String, Layer)>, Error> {
        let not_a_table = |span| {
            Error::new("write each variant as a table `[variants.NAME]`").at(&self.locate(span))
        };
        let table = (value.get_ref().as_table()).ok_or_else(|| not_a_table(value.span()))?;
        if table.len() > MAX_VARIANTS {
            let message = format!("a scenario has at most {MAX_VARIANTS} variants");
            return Err(Error::new(message).at(&self.locate(value.span())));
        }
        let mut in_source_order: Vec<_> = table.iter().collect();
        in_source_order.sort_by_key(|(name, _)| name.span().start);
        let mut variants = Vec::new();
        for (name, value) in in_source_order {
            let table = (value.get_ref().as_table()).ok_or_else(|| not_a_table(name.span()))?;
            let mut layer = self.read_layer(table.clone())?;
            layer.take::<String>("description")?;
            variants.push((name.get_ref().to_string(), layer));
        }
        Ok(variants)
    }
}
