//! Who gets which token, how long it lasts, and where it must not turn up.

use std::fs::{self, File};
use std::path::Path;

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use wharfinger::app::Submission;
use wharfinger::launch::LaunchSpec;
use wharfinger_yarn::{Client, Credentials, Staging};

use crate::harness::{Cluster, Reaper, TestCluster, profile, shell, text, wait_until};
use crate::support::master::Master;
use crate::support::run::{GATED, Run, example};

const KEEP_TOKENS: &str = r#"cp "$HADOOP_TOKEN_FILE_LOCATION" "$0/tokens""#;

/// The service and password of each token in a file. The crate shows neither, so this reads them.
fn tokens_in(file: &Path) -> Vec<(String, Vec<u8>)> {
    let bytes = fs::read(file).unwrap();
    let (count, mut rest) = bytes.strip_prefix(b"HDTS\0").unwrap().split_first().unwrap();
    let mut field = || {
        // This marker announces a length from 128 to 255.
        rest = rest.strip_prefix(&[0x8f]).unwrap_or(rest);
        let length = *rest.split_off_first().unwrap();
        rest.split_off(..usize::from(length)).unwrap().to_vec()
    };
    let token = |_| {
        let [_alias, _identifier, password, _kind, service] = [(); 5].map(|()| field());
        (String::from_utf8(service).unwrap(), password)
    };
    (0..*count).map(token).collect()
}

/// Runs a master that copies its token file to the scratch file `name`, and returns what it held.
fn masters_tokens(cluster: &Cluster, mut client: Client, name: &str) -> Credentials {
    let keep =
        shell(r#"cp "$HADOOP_TOKEN_FILE_LOCATION" "$1""#).with_arg(text(&cluster.scratch(name)));
    let submission = Submission::new(name, profile(128, keep)).with_max_attempts(1);
    cluster.follow(client.submit(&submission).unwrap());
    Credentials::from_file(cluster.scratch(name)).unwrap()
}

#[test]
fn a_master_built_without_kerberos_gets_the_tokens_and_passes_on_all_but_its_own() {
    let cluster = Cluster::take();
    let binary = cluster.directory.join("master-without-kerberos");
    let links_gssapi = |path: &Path| holds(&fs::read(path).unwrap(), b"libgssapi");
    assert!(!links_gssapi(&binary) && links_gssapi(&std::env::current_exe().unwrap()));

    let spec = LaunchSpec::new("./master")
        .with_args(["bash", "-c", KEEP_TOKENS, &text(&cluster.scratch(""))])
        .with_file(text(&binary) + "#master");
    let submission = Submission::new("tokens", profile(256, spec))
        .with_shared_file(cluster.write("for-all", "ours"));
    let id = cluster.client().submit(&submission).unwrap();
    let _reaper = Reaper(cluster.client(), id);
    let result = cluster.follow(id).to_string();
    // The nodes come from the manager's client port, which takes the delegation token.
    assert!(
        result.starts_with("succeeded") && result.ends_with(r#""ours"], 2 nodes, TLS key: true"#),
        "{result}"
    );

    let workers = Credentials::from_file(cluster.scratch("tokens")).unwrap();
    let kinds = r#"["HDFS_DELEGATION_TOKEN", "RM_DELEGATION_TOKEN", "HDFS_DELEGATION_TOKEN"]"#;
    assert_eq!(format!("{workers:?}"), format!("Credentials {{ tokens: {kinds}, secrets: 0 }}"));
    let at = |number| format!("127.0.0.1:{}", cluster.port(number));
    let mut services =
        Vec::from_iter(tokens_in(&cluster.scratch("tokens")).into_iter().map(|it| it.0));
    services.sort();
    assert_eq!(services, [at(8), format!("{},{}", at(10), at(15)), "ha-hdfs:test".into()]);
}

#[test]
fn a_process_with_an_applications_tokens_and_no_ticket_can_submit_another() {
    let cluster = Cluster::take();
    let mut outer = Run::start(&cluster, "-n 1", &format!("{KEEP_TOKENS}; {GATED}"));
    outer.await_starts(1);
    let mut inner = example(&cluster, "-n 1", "true");
    inner.env("KRB5CCNAME", cluster.scratch("no-cache"));
    let output =
        inner.env("HADOOP_TOKEN_FILE_LOCATION", cluster.scratch("tokens")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    outer.succeeds();
}

#[test]
fn the_callers_token_outlives_its_application_and_those_that_were_fetched_do_not() {
    let cluster = Cluster::take();
    let file = text(&cluster.scratch("given"));
    cluster.control(&[
        "dtutil",
        "get",
        "hdfs://test",
        "-renewer",
        "yarn",
        "-format",
        "java",
        &file,
    ]);
    let given = Credentials::from_file(&file).unwrap();

    masters_tokens(&cluster, cluster.client().with_credentials(given.clone()), "first");
    assert!(tokens_in(&cluster.scratch("first")).contains(&tokens_in(file.as_ref())[0]));
    let fetched = masters_tokens(&cluster, cluster.client(), "second");

    let opens_hdfs = |tokens: &Credentials| {
        let mut staging = cluster.hdfs_staging(&cluster.config()).with_credentials(tokens.clone());
        staging.clean("application_1_0001".parse().unwrap()).map_err(|error| error.to_string())
    };
    // The first application ended earlier, so the manager has dealt with its tokens by then.
    wait_until("the manager to cancel", || {
        opens_hdfs(&fetched).is_err_and(|why| why.starts_with("InvalidToken"))
    });
    assert_eq!(opens_hdfs(&given), Ok(()));
}

#[test]
fn a_token_that_the_manager_may_not_renew_fails_the_submission() {
    let cluster = Cluster::take();
    let file = text(&cluster.scratch("given"));
    cluster.control(&["dtutil", "get", "hdfs://test", "-renewer", "bob", &file]);
    let mut client = cluster.client().with_credentials(Credentials::from_file(&file).unwrap());
    let submission = Submission::new("doomed", profile(128, shell("true")));
    let error = client.submit(&submission).unwrap_err().to_string();
    assert!(error.contains("was refused: Failed to renew token"), "{error}");
    assert_eq!(cluster.staged(), 0);
}

#[test]
fn a_further_file_system_gets_a_token_when_it_is_named() {
    let cluster = Cluster::take();
    let logs = "log-aggregation-enable</name><value>";
    let config = cluster.altered_config(&format!("{logs}true"), &format!("{logs}false"));
    let further = format!("hdfs://localhost:{}", cluster.port(8));
    let clients = [Client::new(config.clone()), Client::new(config).with_file_system(further)];
    let counts = clients.map(|client| {
        let tokens = masters_tokens(&cluster, client, "tokens");
        tokens.token_kinds().filter(|kind| kind.starts_with("HDFS")).count()
    });
    assert_eq!(counts, [1, 2]);
}

fn holds(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}

/// Whether `text` has `secret` as bytes, in Base64, in hexadecimal or as Rust prints bytes.
fn gives_away(text: &[u8], secret: &[u8]) -> bool {
    let spellings = [
        BASE64_STANDARD_NO_PAD.encode(secret),
        BASE64_URL_SAFE_NO_PAD.encode(secret),
        secret.iter().map(|byte| format!("{byte:02x}")).collect(),
        format!("{secret:?}"),
    ];
    holds(text, secret) || spellings.iter().any(|spelling| holds(text, spelling.as_bytes()))
}

fn contents_under(path: &Path) -> Vec<u8> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| contents_under(&entry.path())).collect(),
        Err(_) => fs::read(path).unwrap_or_default(),
    }
}

#[test]
fn no_token_or_key_reaches_a_log() {
    let cluster = Cluster::take();
    let log = File::create(cluster.scratch("trace")).unwrap();
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log).init();
    let key = b"a key that the caller gives";

    // This process is a client and a master. Its first manager refuses, so it has something to log.
    let (active, standby) = cluster.active().unwrap();
    let config =
        cluster.altered_config("rm1,rm2", &format!("{standby},{active}")).with_proxy_user("bob");
    let client = Client::new(config).with_credentials(Credentials::new().with_secret("key", *key));
    let printed_client = format!("{client:?}");
    let mut master = Master::submit(client, &Submission::unmanaged("quiet"));
    let keep =
        shell(r#"cp "$HADOOP_TOKEN_FILE_LOCATION" "$1""#).with_arg(text(&cluster.scratch("bobs")));
    let grant = master.worker(&profile(128, keep));
    assert_eq!(master.exit_of(&grant).code(), Some(0));

    // The example is a client and a managed master.
    let mut run = Run::start(&cluster, "-n 1", &format!("{KEEP_TOKENS}; {GATED}"));
    run.await_starts(1);
    let places = [
        "rm1/log",
        "rm2/log",
        "nn/log",
        "127.0.0.2/log",
        "127.0.0.2/logs",
        "127.0.0.3/log",
        "127.0.0.3/logs",
    ];
    let mut logs =
        Vec::from_iter(places.iter().flat_map(|it| contents_under(&cluster.directory.join(it))));
    run.succeeds();
    logs.extend(
        ["trace", "log"].into_iter().flat_map(|name| cluster.read_scratch(name).into_bytes()),
    );
    logs.extend(format!("{printed_client} {:?} {grant:?}", master.yarn).bytes());
    for sign in ["call failed", "WHARFINGER_YARN_SITE", "YarnTransport"] {
        assert!(holds(&logs, sign.as_bytes()), "the logs lack {sign}");
    }

    let files = ["bobs", "tokens"].map(|name| cluster.scratch(name));
    let secrets = Vec::from_iter(
        files.iter().flat_map(|file| tokens_in(file)).chain([("key".into(), key.into())]),
    );
    let token_files = files.map(|file| fs::read(file).unwrap()).concat();
    assert_eq!(secrets.len(), 3 + 3 + 1);
    for (name, secret) in secrets {
        assert!(gives_away(&token_files, &secret) && !gives_away(&logs, &secret), "{name}");
    }
}
