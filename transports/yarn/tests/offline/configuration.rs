use std::fs;

use wharfinger_yarn::{Error, YarnConfig};

const HOSTNAME: &str = "yarn.resourcemanager.hostname";

fn from_files(files: &[(&str, &str)]) -> Result<YarnConfig, Error> {
    let directory = tempfile::tempdir().unwrap();
    for (name, body) in files {
        let text = format!(
            "\u{feff}<?xml version=\"1.0\"?>\r\n<?xml-stylesheet type=\"text/xsl\" href=\"configuration.xsl\"?>\r\n\
             <configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">{body}</configuration>"
        );
        fs::write(directory.path().join(name), text).unwrap();
    }
    YarnConfig::from_dir(directory.path())
}

fn property(name: &str, value: &str) -> String {
    format!("<property><name>\n {name} </name><value> {value}<!-- why -->\n</value></property>")
}

fn refusal(properties: &[(&str, &str)]) -> String {
    YarnConfig::from_properties(properties.iter().copied()).unwrap_err().to_string()
}

#[test]
fn a_host_name_alone_gives_both_default_ports() {
    let config = from_files(&[("yarn-site.xml", &property(HOSTNAME, "rm"))]).unwrap();
    assert_eq!(config.manager_addresses(), ["rm:8032"]);
    assert_eq!(config.scheduler_addresses(), ["rm:8030"]);
}

#[test]
fn each_highly_available_manager_has_an_address_or_a_host_name() {
    let config = YarnConfig::from_properties([
        (HOSTNAME, "ignored"),
        ("yarn.resourcemanager.ha.enabled", "TRUE"),
        ("yarn.resourcemanager.ha.rm-ids", "a, b"),
        ("yarn.resourcemanager.hostname.a", "first"),
        ("yarn.resourcemanager.hostname.b", "second"),
        ("yarn.resourcemanager.address.b", "[fd00::2]:9032"),
    ])
    .unwrap();
    assert_eq!(config.manager_addresses(), ["first:8032", "[fd00::2]:9032"]);
    assert_eq!(config.scheduler_addresses(), ["first:8030", "second:8030"]);
}

#[test]
fn variables_are_expanded_across_files_and_includes() {
    let yarn =
        r#"<xi:include href="more.xml"/><xi:include href="absent.xml"><xi:fallback/></xi:include>"#;
    let config = from_files(&[
        ("core-site.xml", r#"<property name="site.east" value="east.example.com"/>"#),
        ("more.xml", &property(HOSTNAME, "rm.${site.${env.WHARFINGER_NEVER_SET:-east}}")),
        ("yarn-site.xml", yarn),
    ]);
    assert_eq!(config.unwrap().manager_addresses(), ["rm.east.example.com:8032"]);
}

#[test]
fn a_later_value_wins_unless_the_earlier_is_final() {
    for (flag, winner) in [("false", "late:8032"), ("true", "early:8032")] {
        let core = format!(r#"<property name="{HOSTNAME}" value="early" final="{flag}"/>"#);
        let config =
            from_files(&[("core-site.xml", &core), ("yarn-site.xml", &property(HOSTNAME, "late"))]);
        assert_eq!(config.unwrap().manager_addresses(), [winner]);
    }
}

#[test]
fn a_wrong_setting_is_named() {
    let ha = ("yarn.resourcemanager.ha.enabled", "true");
    for (properties, words) in [
        (
            &[("yarn.resourcemanager.address", "rm:port")][..],
            "yarn.resourcemanager.address is `rm:port`",
        ),
        (&[(HOSTNAME, "${typo}")], "${typo}, which is not set"),
        (&[(HOSTNAME, "${a}"), ("a", "x${a}")], "more than 20 substitutions"),
        (&[ha], "ha.rm-ids must be set"),
        (&[ha, ("yarn.resourcemanager.ha.rm-ids", "a")], "yarn.resourcemanager.hostname.a"),
        (&[("yarn.scheduler.minimum-allocation-mb", "1g")], "minimum-allocation-mb is `1g`"),
        (&[("hadoop.security.authentication", "ldap")], "authentication is `ldap`"),
        (&[("hadoop.rpc.protection", "Privacy, secrecy")], "protection has `secrecy`"),
    ] {
        let message = refusal(properties);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_missing_broken_or_circular_file_is_named() {
    for files in [
        &[][..],
        &[("yarn-site.xml", "<property>")],
        &[("yarn-site.xml", r#"<xi:include href="yarn-site.xml"/>"#)],
    ] {
        let message = from_files(files).unwrap_err().to_string();
        assert!(message.contains("yarn-site.xml"), "{message}");
    }
}

#[test]
fn a_wildcard_or_missing_host_gives_way_to_one_that_can_be_dialled() {
    let (address, scheduler) =
        ("yarn.resourcemanager.address", "yarn.resourcemanager.scheduler.address");
    for (properties, expected) in [
        (&[(address, "rm:1")][..], ["rm:1", "rm:8030"]),
        (&[(HOSTNAME, "rm"), (address, "0.0.0.0:1"), (scheduler, "[::]:2")], ["rm:1", "rm:2"]),
        (&[(HOSTNAME, "0.0.0.0")], ["localhost:8032", "localhost:8030"]),
    ] {
        let config = YarnConfig::from_properties(properties.iter().copied()).unwrap();
        assert_eq!([&config.manager_addresses()[0], &config.scheduler_addresses()[0]], expected);
    }
}
