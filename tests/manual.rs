//! The tests that `docs/guarantees.md` names are there.

use std::fs;
use std::path::Path;

const PAGE: &str = include_str!("../docs/guarantees.md");

/// The name and the file of each link like ``[`name`](../file.rs)``.
fn named_tests(text: &str) -> Vec<(&str, &str)> {
    let links = text.split("[`").skip(1).filter_map(|link| {
        let (name, rest) = link.split_once("`](../")?;
        Some((name, rest.split_once(')')?.0))
    });
    links.filter(|(_, file)| file.ends_with(".rs")).collect()
}

fn has_test(source: &str, name: &str) -> bool {
    let lines: Vec<_> = source.lines().map(str::trim).collect();
    let signature = format!("fn {name}(");
    lines.windows(2).any(|pair| pair[0] == "#[test]" && pair[1].starts_with(&signature))
}

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut missing = named_tests(PAGE);
    assert_eq!(missing.len(), PAGE.matches(".rs)").count(), "a link to a test has another form");
    missing.retain(|(name, file)| {
        !fs::read_to_string(root.join(file)).is_ok_and(|source| has_test(&source, name))
    });
    assert!(missing.is_empty(), "docs/guarantees.md names tests that are gone: {missing:#?}");
}

#[test]
fn every_guarantee_names_a_test() {
    let items: Vec<_> = PAGE.split("\n- ").skip(1).flat_map(|it| it.split("\n\n").next()).collect();
    assert!(!items.is_empty());
    for item in items {
        assert!(!named_tests(item).is_empty(), "no test is named for: {item}");
    }
}

#[test]
fn a_renamed_test_or_a_plain_function_does_not_count() {
    let source = "#[test]\nfn it_holds_for_long() {}\n\nfn it_holds() {}\n";
    assert!(has_test(source, "it_holds_for_long") && !has_test(source, "it_holds"));
}
