use wharfinger::launch::{LaunchFile, LaunchSpec, PathList, Placeholder, Value, Visibility};

const VERSION_1: &str = include_str!("../fixtures/launch_spec_v1.json");

fn full_spec() -> LaunchSpec {
    let paths = PathList::new([Placeholder::Variable("PATH".into())]).with_user_entries(["bin"]);
    let archive = LaunchFile::archive("hdfs://nn/take#2.tgz#env").with_size(12);
    LaunchSpec::new("bin/worker")
        .with_arg(r#"{"a": {"b": "{host}"}}"#)
        .with_arg(Value::from("--id=").then(Placeholder::WorkerId).then(" {x}"))
        .with_env("MODE", "prod")
        .with_env("GPUS", Placeholder::Devices("gpu".into()))
        .with_path_list("PATH", paths.with_user_first(true))
        .with_stdout(Value::from(Placeholder::LogDir).then("/out"))
        .with_file(archive.with_modified_ms(1_700_000_000_123).with_visibility(Visibility::Public))
}

#[test]
fn the_version_1_form_is_what_is_read_and_written() {
    assert_eq!(serde_json::from_str::<LaunchSpec>(VERSION_1).unwrap(), full_spec());
    let stored: serde_json::Value = serde_json::from_str(VERSION_1).unwrap();
    assert_eq!(serde_json::to_value(full_spec()).unwrap(), stored);
}

#[test]
fn a_spec_survives_toml_and_a_compact_format() {
    let spec = full_spec();
    assert_eq!(toml::from_str::<LaunchSpec>(&toml::to_string(&spec).unwrap()).unwrap(), spec);
    let bytes = postcard::to_allocvec(&spec).unwrap();
    assert_eq!(postcard::from_bytes::<LaunchSpec>(&bytes).unwrap(), spec);
}

#[test]
fn a_port_and_text_that_looks_like_one_stay_apart_when_stored() {
    let values = [Placeholder::Port("http".into()).into(), Value::from("{port:http}")];
    let json = r#"[{"template":"{port:http}"},"{port:http}"]"#;
    let compact = b"\x0b{port:http}\x0d{{port:http}}";
    assert_eq!(serde_json::to_string(&values).unwrap(), json);
    assert_eq!(serde_json::from_str::<[Value; 2]>(json).unwrap(), values);
    assert_eq!(postcard::to_allocvec(&values).unwrap(), compact);
    assert_eq!(postcard::from_bytes::<[Value; 2]>(compact).unwrap(), values);
}

#[test]
fn people_may_write_short_forms_and_bare_integers() {
    let written = r#"
        command = ["serve", "--port", 8080]
        env = { DEBUG = true }
        files = ["a/b.jar#c.jar", { uri = "env.tgz#env", kind = "archive" }]
    "#;
    let spec = LaunchSpec::new("serve").with_args(["--port", "8080"]).with_env("DEBUG", "true");
    let spec = spec.with_file("a/b.jar#c.jar").with_file(LaunchFile::archive("env.tgz#env"));
    assert_eq!(toml::from_str::<LaunchSpec>(written).unwrap(), spec);
}

#[test]
fn a_slip_is_named() {
    for (written, named) in [
        (r#"{"comand": []}"#, "`comand`"),
        (r#"{"command": "ls -l"}"#, "expected a sequence"),
        (r#"{"command": [{"templat": ""}]}"#, "`templat`"),
        (r#"{"command": [{"template": "{hots}"}]}"#, "`{hots}`"),
        (r#"{"command": ["python", 3.10]}"#, "needs quotes"),
        (r#"{"files": [{"uri": "a", "visible": "public"}]}"#, "`visible`"),
    ] {
        let error = serde_json::from_str::<LaunchSpec>(written).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn a_variable_that_is_written_in_both_tables_is_an_error() {
    let spec: LaunchSpec = toml::from_str("env.P = 'a'\npath_lists.P.entries = ['b']").unwrap();
    assert!(spec.check().unwrap_err().to_string().starts_with("variable `P`"));
}
