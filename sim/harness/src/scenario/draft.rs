//! Finds a scenario by name or path, and overlays it on the scenarios that it extends.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::document::Document;
use super::layer::Layer;
use super::{Listing, Purpose};
use crate::error::matches_name;
use crate::files::read_file;
use crate::{Error, find_named};

const MAX_FILE_MEBIBYTES: u64 = 1;
/// The maximum number of files behind one scenario. A file counts each time that it is extended.
const MAX_FILE_COUNT: usize = 64;

/// The definition of a registered scenario.
#[derive(Clone)]
pub enum ScenarioSource {
    /// TOML text, parsed on demand.
    Toml(String),
    /// A document that was built in code.
    Document(Result<Document, Error>),
}

pub type ScenarioSources = BTreeMap<String, ScenarioSource>;

/// A scenario whose keys are collected, but not yet validated.
#[derive(Clone)]
pub struct Draft {
    pub listing: Listing,
    /// The source location of errors that have no line.
    pub file: String,
    pub layer: Layer,
    /// The variant that was applied.
    pub variant: Option<String>,
    variants: Vec<(String, Layer)>,
}

impl Draft {
    pub fn from_layer(name: &str, file: &str, layer: Layer) -> Draft {
        Draft {
            listing: Listing {
                name: name.to_owned(),
                description: String::new(),
                purpose: Purpose::Test,
                variants: Vec::new(),
            },
            file: file.to_owned(),
            layer,
            variant: None,
            variants: Vec::new(),
        }
    }

    /// Resolves a name or a path, optionally followed by `:variant`.
    pub fn resolve(sources: &ScenarioSources, reference: &str) -> Result<Draft, Error> {
        let resolver = Resolver { sources };
        let resolve = |name| resolver.build_draft(resolver.find_origin(name, Path::new(""))?);
        let is_exact = sources.contains_key(reference) || Path::new(reference).exists();
        match reference.rsplit_once(':') {
            Some((name, variant)) if !is_exact && !is_path(variant) => {
                resolve(name)?.apply_variant(variant)
            }
            _ => resolve(reference),
        }
    }

    /// Resolves each of `references` once or, if there are none, every test scenario.
    pub fn resolve_all(
        sources: &ScenarioSources,
        references: &[String],
    ) -> Result<Vec<Draft>, Error> {
        let mut drafts: Vec<Draft> = Vec::new();
        let defaults = sources.keys().filter(|_| references.is_empty());
        for reference in references.iter().chain(defaults) {
            let draft = Draft::resolve(sources, reference)?;
            let is_selected = !references.is_empty() || draft.listing.purpose == Purpose::Test;
            let is_duplicate = (drafts.iter())
                .any(|it| it.listing.name == draft.listing.name && it.variant == draft.variant);
            if is_selected && !is_duplicate {
                drafts.push(draft);
            }
        }
        Ok(drafts)
    }

    /// Whether it names `system`. A draft without a system matches, so that building reports it.
    pub fn matches_system(&self, system: &str) -> bool {
        (self.layer.get_str("system")).is_none_or(|name| matches_name(name, system))
    }

    pub fn apply_variant(&self, name: &str) -> Result<Draft, Error> {
        let category = format!("variant of `{}`", self.listing.name);
        let (name, variant) = find_named(&category, name, &self.variants, |it| &it.0)?;
        let mut layer = self.layer.clone();
        layer.overlay(variant.clone());
        Ok(Draft {
            listing: self.listing.clone(),
            file: self.file.clone(),
            layer,
            variant: Some(name.clone()),
            variants: Vec::new(),
        })
    }
}

pub fn is_path(reference: &str) -> bool {
    reference.contains(std::path::is_separator) || reference.to_lowercase().ends_with(".toml")
}

#[derive(Clone, PartialEq)]
enum Origin {
    Registered(String),
    File(PathBuf),
}

impl Origin {
    /// Returns the directory that the source's relative paths start from.
    fn get_base_directory(&self) -> &Path {
        match self {
            Origin::File(path) => path.parent().unwrap_or(Path::new("")),
            Origin::Registered(_) => Path::new(""),
        }
    }

    fn format_file_name(&self) -> String {
        match self {
            Origin::Registered(name) => format!("{name}.toml"),
            Origin::File(path) => path.display().to_string(),
        }
    }
}

/// The state of one depth-first traversal of `extends`.
#[derive(Default)]
struct Traversal {
    stack: Vec<Origin>,
    file_count: usize,
}

struct Resolver<'a> {
    sources: &'a ScenarioSources,
}

impl Resolver<'_> {
    fn find_origin(&self, reference: &str, directory: &Path) -> Result<Origin, Error> {
        let path = directory.join(reference);
        match find_named("scenario", reference, self.sources.keys(), |name| name) {
            Ok(name) => Ok(Origin::Registered(name.clone())),
            Err(_) if is_path(reference) || path.is_file() => Ok(Origin::File(path)),
            Err(unknown) => Err(unknown),
        }
    }

    fn build_draft(&self, origin: Origin) -> Result<Draft, Error> {
        let mut layer = Layer::default();
        let document = self.overlay_source(&origin, &mut Traversal::default(), &mut layer)?;
        let listing = Listing {
            name: match &origin {
                Origin::Registered(name) => name.clone(),
                Origin::File(_) => origin.format_file_name(),
            },
            description: document.description,
            purpose: document.purpose,
            variants: Vec::from_iter(document.variants.iter().map(|(name, _)| name.clone())),
        };
        Ok(Draft {
            listing,
            file: origin.format_file_name(),
            layer,
            variant: None,
            variants: self.resolve_variants(&origin, document.variants)?,
        })
    }

    /// Overlays each variant on its parent, which is an earlier variant or else a scenario.
    fn resolve_variants(
        &self,
        origin: &Origin,
        unresolved: Vec<(String, Layer)>,
    ) -> Result<Vec<(String, Layer)>, Error> {
        let mut variants: Vec<(String, Layer)> = Vec::new();
        for (name, mut variant) in unresolved {
            let mut layer = Layer::default();
            let parents = variant.take_list::<String>("extends")?;
            if let Some((_, location)) = parents.get(1) {
                return Err(Error::new("a variant extends at most one parent").at(location));
            }
            if let Some((parent, location)) = parents.first() {
                if let Some((_, earlier)) = variants.iter().find(|it| matches_name(parent, &it.0)) {
                    layer = earlier.clone();
                } else if let Ok(scenario) = self.find_origin(parent, origin.get_base_directory()) {
                    (self.overlay_source(&scenario, &mut Traversal::default(), &mut layer))
                        .map_err(|error| error.at(location))?;
                } else {
                    let names = variants.iter().map(|it| &it.0).chain(self.sources.keys());
                    let names = names.map(String::as_str);
                    return Err(
                        Error::unknown("scenario or earlier variant", parent, names).at(location)
                    );
                }
            }
            layer.overlay(variant);
            variants.push((name, layer));
        }
        Ok(variants)
    }

    /// Overlays the parents of `origin`, and then `origin` itself, on `layer`.
    fn overlay_source(
        &self,
        origin: &Origin,
        traversal: &mut Traversal,
        layer: &mut Layer,
    ) -> Result<Document, Error> {
        let file_name = origin.format_file_name();
        traversal.file_count += 1;
        if traversal.stack.contains(origin) {
            return Err(Error::new(format!(
                "`extends` has a cycle through {file_name}"
            )));
        } else if traversal.file_count > MAX_FILE_COUNT {
            let message = format!("`extends` has a cycle, or reads over {MAX_FILE_COUNT} files");
            return Err(Error::new(message));
        }
        let mut document = match origin {
            Origin::Registered(name) => match &self.sources[name] {
                ScenarioSource::Toml(text) => Document::parse(&file_name, text)?,
                ScenarioSource::Document(document) => document.clone()?,
            },
            Origin::File(path) => {
                layer.files.push(path.clone());
                Document::parse(
                    &file_name,
                    &read_file(path, "scenario", MAX_FILE_MEBIBYTES)?,
                )?
            }
        };
        traversal.stack.push(origin.clone());
        let mut earlier_parents = Layer::default();
        for (parent, location) in &document.extends {
            (self.find_origin(parent, origin.get_base_directory()))
                .and_then(|parent| self.overlay_source(&parent, traversal, layer))
                .map_err(|error| error.at(location))?;
            layer.merge_requirements(&earlier_parents);
            earlier_parents.lists.clone_from(&layer.lists);
        }
        traversal.stack.pop();
        layer.overlay(std::mem::take(&mut document.layer));
        Ok(document)
    }
}
