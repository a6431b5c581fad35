use wharfinger::launch::{Bindings, LaunchSpec, PathList, Placeholder, Value};
use wharfinger::{ErrorKind, Profile};

fn run() -> LaunchSpec {
    LaunchSpec::new("run")
}

#[test]
fn an_empty_spec_and_an_empty_argument_are_fine() {
    assert_eq!(LaunchSpec::default().check(), Ok(()));
    assert_eq!(run().with_arg("").with_env("_EMPTY9", "").check(), Ok(()));
}

#[test]
fn what_no_process_could_be_given_is_refused_by_its_place() {
    let variable = |name: &str| Placeholder::Variable(name.to_owned());
    for (spec, place) in [
        (LaunchSpec::new(""), "the program"),
        (run().with_args(["a", "b\0"]), "argument 2"),
        (run().with_stderr(""), "the path for stderr"),
        (run().with_env("A B", "x"), "variable name `A B`"),
        (run().with_env("9A", "x"), "variable name `9A`"),
        (run().with_env("", "x"), "variable name ``"),
        (run().with_arg(variable("$(x)")), "variable name `$(x)`"),
        (run().with_env("A", "x").with_env("B", variable("A")), "the value of variable `B`"),
        (run().with_arg(Placeholder::Devices("a}".into())), "resource name"),
    ] {
        let error = spec.check().unwrap_err().to_string();
        assert!(error.starts_with(place), "{error}");
    }
}

#[test]
fn a_spec_past_the_limits_is_refused() {
    let wordy = run().with_arg("x".repeat(2 << 20));
    let laden = run().with_files((0..4097).map(|file| format!("f{file}")));
    for spec in [wordy, laden] {
        assert_eq!(spec.check().unwrap_err().kind(), ErrorKind::TooLarge);
    }
}

#[test]
fn a_misspelt_placeholder_is_named_and_a_stray_brace_is_placed() {
    let error = |template| Value::template(template).unwrap_err().to_string();
    assert!(error("--id={workerid}").contains("`{workerid}` at byte 5"));
    assert!(error("ab}").contains("at byte 2"));
    assert!(error("{host").contains("at byte 0"));
}

#[test]
fn the_values_of_variables_stay_out_of_debug_output_and_errors() {
    const SECRET: &str = "hunter2";
    let spec = run().with_env("TOKEN", SECRET).with_path_list("P", PathList::new([SECRET]));
    let bindings = Bindings::new().with_variables([("KEY", SECRET)]);
    let unfillable = run().with_env("TOKEN", Value::from(SECRET).then(Placeholder::Host));
    let shown = [
        format!("{:#?}", Profile::default().with_launch(spec.clone())),
        format!("{:?} {bindings:?}", spec.resolve(&bindings).unwrap()),
        format!("{:?}", run().with_env("TOKEN", format!("{SECRET}\0")).check().unwrap_err()),
        format!("{:?}", run().with_env(format!("TOKEN={SECRET}"), "").check().unwrap_err()),
        format!("{:?}", unfillable.resolve(&bindings).unwrap_err()),
        format!("{:?}", Value::template(&format!("{SECRET}{{{SECRET}}}")).unwrap_err()),
    ];
    assert!(shown[0].contains("TOKEN"));
    assert!(shown.iter().all(|text| !text.contains(SECRET)), "{shown:#?}");
}
