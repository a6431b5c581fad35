//! Each setter changes the option of its name, and no other.

use serde_json::json;

use crate::scenario::*;

#[test]
fn setters_and_written_options_agree() {
    let new = AllocatorConfig::new;
    let cases = [
        (new().with_view(View::Offer), json!({"view": "offer"})),
        (new().with_incarnation(7), json!({"incarnation": 7})),
        (new().with_await_ready(true), json!({"await_ready": true})),
        (new().with_heartbeat_timeout(secs(7)), json!({"heartbeat_timeout": "7s"})),
        (new().with_launch_timeout(secs(7)), json!({"launch_timeout": "7s"})),
        (new().with_create_timeout(secs(7)), json!({"create_timeout": "7s"})),
        (new().with_max_pending_creates(7), json!({"max_pending_creates": 7})),
        (new().with_release_timeout(secs(7)), json!({"release_timeout": "7s"})),
        (new().with_reply_timeout(secs(7)), json!({"reply_timeout": "7s"})),
        (new().with_reconcile_interval(secs(7)), json!({"reconcile_interval": "7s"})),
        (new().with_remember_ended(secs(7)), json!({"remember_ended": "7s"})),
        (new().with_max_per_host(7), json!({"max_per_host": 7})),
        (new().with_max_millicores(7), json!({"max_millicores": 7})),
        (new().with_offer_locality_wait(secs(7)), json!({"offer_locality_wait": "7s"})),
        (new().with_short_decline(secs(7)), json!({"short_decline": "7s"})),
        (new().with_long_decline(secs(7)), json!({"long_decline": "7s"})),
    ];
    for (set, written) in cases {
        assert_ne!(set, new(), "{written}");
        assert_eq!(set, serde_json::from_value(written).unwrap());
    }
}
