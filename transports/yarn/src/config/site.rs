//! Hadoop's `*-site.xml` files, read as its `Configuration` class reads them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::str::FromStr;
use std::{env, fmt, fs};

use roxmltree::{Document, Node, ParsingOptions};

use crate::error::{Error, Result};

/// Hadoop's own limit, which also stops a variable that refers to itself.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_INCLUDE_DEPTH: usize = 8;

/// Properties, with their variables not yet expanded.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Site {
    values: BTreeMap<String, String>,
    finals: BTreeSet<String>,
}

impl Site {
    /// A later value replaces an earlier one, unless that was marked final.
    pub(super) fn set(&mut self, key: &str, value: &str) {
        if !self.finals.contains(key) {
            self.values.insert(key.into(), value.into());
        }
    }

    pub(super) fn from_dir(directory: &Path) -> Result<Self> {
        let mut site = Self::default();
        for optional in ["core-site.xml", "hdfs-site.xml"].map(|name| directory.join(name)) {
            if optional.exists() {
                site.include(&optional, 0)?;
            }
        }
        site.include(&directory.join("yarn-site.xml"), 0)?;
        Ok(site)
    }

    /// The value with `${other.key}` and `${env.NAME:-default}` expanded. Blank counts as absent.
    pub(super) fn get(&self, key: &str) -> Result<Option<String>> {
        let Some(mut value) = self.values.get(key).cloned() else {
            return Ok(None);
        };
        for _ in 0..=MAX_SUBSTITUTIONS {
            let Some((before, name, after)) = innermost_variable(&value) else {
                return Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty()));
            };
            let Some(replacement) = self.variable(name) else {
                return Err(Error::Config(format!(
                    "{key} refers to ${{{name}}}, which is not set"
                )));
            };
            value = format!("{before}{replacement}{after}");
        }
        Err(Error::Config(format!("{key} needs more than {MAX_SUBSTITUTIONS} substitutions")))
    }

    /// The items of a value that is a list.
    pub(super) fn list(&self, key: &str) -> Result<Vec<String>> {
        let value = self.get(key)?.unwrap_or_default();
        Ok(value
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect())
    }

    /// Hadoop takes any value but `true` and `false` for an absent one.
    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>> {
        Ok(self.get(key)?.and_then(|value| value.to_lowercase().parse().ok()))
    }

    pub(super) fn number<N: FromStr>(&self, key: &str) -> Result<Option<N>> {
        let parse = |value: String| {
            value.parse().map_err(|_| {
                Error::Config(format!("{key} is `{value}`, which is not a whole number"))
            })
        };
        self.get(key)?.map(parse).transpose()
    }

    /// The properties whose keys begin so, less those whose variables only a daemon can fill.
    pub(super) fn starting_with<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, String)> {
        let keys = self.values.keys().filter(move |key| key.starts_with(prefix));
        keys.filter_map(|key| Some((key.as_str(), self.get(key).ok()??)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let Some(name) = name.strip_prefix("env.") else {
            return self.values.get(name).cloned();
        };
        if let Some((name, default)) = name.split_once(":-") {
            let value = env::var(name).ok().filter(|value| !value.is_empty());
            return value.or(Some(default.into()));
        }
        match name.split_once('-') {
            Some((name, default)) => env::var(name).ok().or(Some(default.into())),
            None => env::var(name).ok(),
        }
    }

    fn include(&mut self, path: &Path, depth: usize) -> Result<()> {
        let broken = |why: String| Error::Config(format!("{}: {why}", path.display()));
        if depth > MAX_INCLUDE_DEPTH {
            return Err(broken(format!("includes go more than {MAX_INCLUDE_DEPTH} deep")));
        }
        // Not every file is UTF-8, but what differs is in comments and descriptions.
        let bytes = fs::read(path).map_err(Error::file(path))?;
        let text = String::from_utf8_lossy(&bytes);
        let options = ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = Document::parse_with_options(&text, options)
            .map_err(|error| broken(error.to_string()))?;
        self.visit(document.root(), path.parent().unwrap_or(path), depth)
    }

    fn visit(&mut self, parent: Node, directory: &Path, depth: usize) -> Result<()> {
        for node in parent.children() {
            match node.tag_name().name() {
                "configuration" => self.visit(node, directory, depth)?,
                "property" => self.add(node),
                "include" => {
                    let href = node.attribute("href").unwrap_or_default();
                    let path = directory.join(href.strip_prefix("file:").unwrap_or(href));
                    match child(node, "fallback") {
                        Some(fallback) if !path.exists() => {
                            self.visit(fallback, directory, depth)?
                        }
                        _ => self.include(&path, depth + 1)?,
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, property: Node) {
        let field = |name| match child(property, name) {
            Some(element) => Some(
                element.children().filter(Node::is_text).filter_map(|part| part.text()).collect(),
            ),
            None => property.attribute(name).map(String::from),
        };
        if let (Some(name), Some(value)) = (field("name"), field("value")) {
            self.set(name.trim(), &value);
            if field("final").is_some_and(|flag| flag.trim() == "true") {
                self.finals.insert(name.trim().into());
            }
        }
    }
}

/// Sites keep passwords among their properties.
impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Site").finish_non_exhaustive()
    }
}

fn child<'a, 'input>(parent: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    parent.children().find(|node| node.tag_name().name() == name)
}

/// The text before, the name in, and the text after a `${...}` that holds no other.
fn innermost_variable(value: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = value.rsplit_once("${")?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}
