use proptest::prelude::*;
use wharfinger::launch::{Bindings, LaunchSpec, Part, PathList, Placeholder, Value};
use wharfinger::message::{Create, Grant, Launch};
use wharfinger::{Bytes, DeviceAddresses, ErrorKind, Profile, ProfileId, Resources, WorkerId};

const WORKER: WorkerId = WorkerId::new(1, 7);

fn profile() -> Profile {
    let size = Resources::new().with_millicores(1500).with_memory(Bytes::gib(2));
    Profile::new(size.with_named("gpu", 2))
}

fn grant() -> Grant {
    Grant::new("c9", ProfileId::DEFAULT, "Node3")
}

fn resolve(template: &str, bindings: &Bindings) -> String {
    Value::template(template).unwrap().resolve(bindings).unwrap()
}

#[test]
fn a_launch_fills_the_ids_the_host_and_the_size_without_overhead() {
    let bindings = Bindings::from(&Launch::new(WORKER, profile(), grant()));
    assert_eq!(
        resolve("{worker_id} {container_id} {host}", &bindings),
        format!("{WORKER} c9 Node3")
    );
    let size = resolve("{cores} {millicores} {memory_mib} {memory_bytes}", &bindings);
    assert_eq!(size, "2 1500 2048 2147483648");
}

#[test]
fn only_an_elastic_worker_is_told_the_cores_of_its_grant() {
    let granted = grant().with_resources(Resources::new().with_cores(12));
    let cores = |profile: Profile| {
        resolve("{cores}", &Bindings::from(&Launch::new(WORKER, profile, granted.clone())))
    };
    assert_eq!([cores(profile()), cores(profile().with_elastic_cores(true))], ["2", "12"]);
}

#[test]
fn a_create_leaves_the_host_to_the_transport_which_must_fill_or_refuse_it() {
    let bindings = Bindings::from(&Create::new(WORKER, profile()));
    let value = Value::template("--at={host}:{cores}").unwrap();
    let literal = |text: &str| Part::Literal(text.to_owned());
    let parts = [literal("--at="), Part::Placeholder(Placeholder::Host), literal(":2")];
    assert_eq!(value.fill(&bindings).parts(), parts);

    let refusal = LaunchSpec::new(value).resolve(&bindings).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    assert!(refusal.to_string().contains("{host}"), "{refusal}");
}

#[test]
fn addresses_are_joined_empty_if_none_were_asked_for_and_otherwise_refused() {
    let bindings = Bindings::from(&Launch::new(WORKER, profile(), grant()));
    assert_eq!(bindings.get(&Placeholder::Devices("gpu".into())), None);
    assert_eq!(resolve("[{devices:fpga}]", &bindings), "[]");
    let devices = [DeviceAddresses::new("gpu", ["0"]), DeviceAddresses::new("gpu", ["3"])];
    assert_eq!(resolve("{devices:gpu}", &bindings.with_devices(&devices)), "0,3");
}

#[test]
fn a_port_is_filled_by_name_and_refused_where_the_transport_gives_none() {
    let bindings = Bindings::from(&Launch::new(WORKER, profile(), grant()))
        .with(Placeholder::Port("http".into()), 8080);
    assert_eq!(resolve("{host}:{port:http}", &bindings), "Node3:8080");

    let refusal = Value::template("{port:rpc}").unwrap().resolve(&bindings).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    assert!(refusal.to_string().contains("{port:rpc}"), "{refusal}");
}

#[test]
fn a_port_needs_a_name_that_a_template_can_hold() {
    assert!(Value::template("{port:}").unwrap_err().to_string().contains("port name"));
    let spec = LaunchSpec::new("serve").with_arg(Placeholder::Port("a}b".into()));
    assert!(spec.check().unwrap_err().to_string().contains("port name"));
}

#[test]
fn what_fills_a_placeholder_is_not_read_again() {
    let bindings = Bindings::new().with(Placeholder::Host, "{cores}").with(Placeholder::Cores, 4);
    let command = LaunchSpec::new(Placeholder::Host).fill(&bindings).resolve(&bindings).unwrap();
    assert_eq!(command.argv(), ["{cores}"]);
}

#[test]
fn redirections_are_filled_too() {
    let spec = LaunchSpec::new("run").with_stdout(Value::from(Placeholder::LogDir).then("/out"));
    let command = spec.resolve(&Bindings::new().with(Placeholder::LogDir, "/logs")).unwrap();
    assert_eq!((command.stdout(), command.stderr()), (Some("/logs/out"), None));
}

#[test]
fn a_path_list_orders_its_entries_and_drops_empty_ones() {
    let inherited = Value::from(Placeholder::Variable("LIBS".into()));
    let paths = PathList::new(["engine".into(), inherited]).with_user_entries(["user"]);
    let libs = |paths: &PathList, node: &[(&str, &str)]| {
        let spec = LaunchSpec::new("run").with_path_list("LIBS", paths.clone());
        let command = spec.resolve(&Bindings::new().with_variables(node.iter().copied())).unwrap();
        command.env().map(|(_, value)| value.to_owned()).collect::<String>()
    };
    assert_eq!(libs(&paths, &[("LIBS", "/lib")]), "engine:/lib:user");
    assert_eq!(libs(&paths.with_user_first(true), &[]), "user:engine");
}

#[test]
fn variables_pass_through_by_prefix_and_never_override_the_spec() {
    let ambient = [("APP_MODE", "dev"), ("APP_KEY", "{host}"), ("HOME", "/root")];
    let spec = LaunchSpec::new("run").with_env("APP_MODE", "prod").with_passed_env("APP_", ambient);
    let command = spec.resolve(&Bindings::new()).unwrap();
    assert_eq!(command.env().collect::<Vec<_>>(), [("APP_KEY", "{host}"), ("APP_MODE", "prod")]);
}

#[test]
fn the_later_setting_of_a_variable_wins() {
    let spec = LaunchSpec::new("run").with_env("P", "a").with_path_list("P", PathList::new(["b"]));
    assert_eq!(spec.env().collect::<Vec<_>>(), [("P", "b".into())]);
    assert_eq!(spec.with_env("P", "c"), LaunchSpec::new("run").with_env("P", "c"));
}

proptest! {
    #[test]
    fn any_text_stays_literal_also_by_way_of_a_template(text in r#"([{}$`'"\\\n é]|\{host\}|\w)*"#) {
        let value = Value::from(&text).then(Placeholder::Host).then(&text);
        prop_assert_eq!(&Value::template(&value.to_string()).unwrap(), &value);
        let resolved = value.resolve(&Bindings::new().with(Placeholder::Host, "h")).unwrap();
        prop_assert_eq!(resolved, format!("{text}h{text}"));
    }
}
