use proptest::prelude::*;
use wharfinger::device::{Device, DevicePool, DeviceRequest, MAX_DEVICES, Share};
use wharfinger::{Bytes, DeviceAddresses, ErrorKind};

fn gpus(count: usize) -> DevicePool {
    DevicePool::new((0..count).map(|at| Device::new("gpu", &at.to_string()))).unwrap()
}

fn share(text: &str) -> DeviceRequest {
    DeviceRequest::shared("gpu", text.parse().unwrap())
}

fn whole(count: u32) -> DeviceRequest {
    DeviceRequest::whole("gpu", count)
}

/// Claims `request` for good, and returns its addresses.
fn take(pool: &mut DevicePool, request: &DeviceRequest) -> Option<String> {
    pool.claim(request).map(|claim| pool.addresses(&claim).addresses().join(","))
}

#[test]
fn nine_ninths_fit_a_tenth_does_not_and_the_device_is_whole_again() {
    let mut pool = gpus(1);
    let claims: Vec<_> = (0..9).map(|_| pool.claim(&share("1/9")).unwrap()).collect();
    assert!(pool.claim(&share("1/9")).is_none());
    assert!(pool.free_parts().eq([0]));
    claims.into_iter().for_each(|claim| pool.release(claim));
    assert!(pool.free_parts().eq([Share::PARTS]));
}

#[test]
fn two_halves_on_different_devices_are_not_one() {
    let mut pool = gpus(2);
    let halves =
        pool.claim_addresses(&DeviceAddresses::new("gpu", ["0", "1"]), "0.5".parse().unwrap());
    assert!(halves.is_ok());
    assert_eq!((take(&mut pool, &whole(1)), take(&mut pool, &share("0.6"))), (None, None));
    assert_eq!(pool.room_for(&share("1/2")), 2);
}

#[test]
fn a_share_goes_on_the_fullest_device_with_room() {
    let mut pool = gpus(3);
    let _held = pool.claim_addresses(&DeviceAddresses::new("gpu", ["1"]), "1/2".parse().unwrap());
    assert_eq!(take(&mut pool, &share("1/2")).unwrap(), "1");
    assert_eq!(take(&mut pool, &whole(2)).unwrap(), "0,2");
}

#[test]
fn a_claim_of_several_devices_takes_all_or_none() {
    let mut pool = gpus(3);
    assert_eq!(take(&mut pool, &whole(2)).unwrap(), "0,1");
    assert_eq!(take(&mut pool, &whole(2)), None);
    for bad in [["2", "1"], ["2", "2"], ["2", "7"]] {
        assert!(pool.claim_addresses(&DeviceAddresses::new("gpu", bad), Share::WHOLE).is_err());
    }
    assert_eq!(take(&mut pool, &whole(1)).unwrap(), "2");
}

#[test]
fn only_acceptable_models_of_the_right_resource_serve() {
    let mut pool = DevicePool::new([
        Device::new("fpga", "0").with_model("T4"),
        Device::new("gpu", "0"),
        Device::new("gpu", "GPU-a").with_model("A10"),
        Device::new("gpu", "GPU-b").with_model("T4"),
    ])
    .unwrap();
    let request = whole(1).with_models(["T4", "V100"]);
    assert_eq!(take(&mut pool, &request).unwrap(), "GPU-b");
    assert_eq!(take(&mut pool, &request), None);
}

#[test]
fn a_card_that_shows_more_in_use_than_it_has_is_not_offered() {
    let mut pool = gpus(1);
    let card = pool.devices()[0].clone();
    let held = pool.claim(&share("1/4")).unwrap();
    pool.set_outside_use(&card, Bytes::gib(20), Bytes::gib(16)).unwrap();
    assert!(pool.free_parts().eq([0]));
    assert_eq!(pool.room_for(&share("1/1000")), 0);

    pool.release(held);
    pool.set_outside_use(&card, Bytes::gib(4), Bytes::gib(16)).unwrap();
    assert_eq!(pool.room_for(&share("1/4")), 3);
}

#[test]
fn an_address_that_is_listed_twice_is_refused() {
    let lists = [DeviceAddresses::new("gpu", ["0", "1"]), DeviceAddresses::new("gpu", ["1"])];
    let error = DevicePool::new(lists.iter().flat_map(Device::discovered)).unwrap_err();
    assert_eq!(error.to_string(), "device address `1` is listed twice");
}

#[test]
fn two_lists_of_one_resource_are_merged() {
    let lists = [DeviceAddresses::new("gpu", ["0", "1"]), DeviceAddresses::new("gpu", ["2"])];
    let mut pool = DevicePool::new(lists.iter().flat_map(Device::discovered)).unwrap();
    assert_eq!(take(&mut pool, &whole(3)).unwrap(), "0,1,2");
}

#[test]
fn malformed_and_endless_device_lists_are_refused() {
    for address in ["", "0,1", "0\n"] {
        assert_eq!(
            DevicePool::new([Device::new("gpu", address)]).unwrap_err().kind(),
            ErrorKind::Invalid
        );
    }
    let endless = (0u64..).map(|at| Device::new("gpu", &at.to_string()));
    assert_eq!(DevicePool::new(endless).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(gpus(MAX_DEVICES).room_for(&whole(u32::MAX)), 0);
}

#[test]
fn a_share_is_above_zero_and_at_most_one() {
    for bad in
        ["0", "0/3", "4/3", "1.5", "1/0", "-0.5", "half", "", ".", "1/1000001", "0.00000000001"]
    {
        assert!(bad.parse::<Share>().is_err(), "{bad}");
    }
    let written =
        ["1", "1.0", ".5", " 2 / 6 "].map(|text| text.parse::<Share>().unwrap().to_string());
    assert_eq!(written, ["1", "1", "1/2", "1/3"]);
}

#[cfg(feature = "serde")]
#[test]
fn discovery_output_and_requests_are_read_as_people_write_them() {
    let found = serde_json::from_str(r#"{"name":"gpu","addresses":["0","1"]}"#).unwrap();
    assert_eq!(DevicePool::new(Device::discovered(&found)).unwrap().devices(), gpus(2).devices());

    let read = serde_json::from_str::<DeviceRequest>;
    assert_eq!(read(r#"{"name":"gpu","share":0.25}"#).unwrap(), share("1/4"));
    assert_eq!(read(r#"{"name":"gpu","count":2}"#).unwrap(), whole(2));
    assert!(read(r#"{"name":"gpu","count":2,"share":"1/2"}"#).is_err());
}

proptest! {
    #[test]
    fn exactly_n_shares_of_one_nth_fit(n in 1..=1_000_000u32) {
        let request = DeviceRequest::shared("gpu", Share::new(1, n).unwrap());
        prop_assert_eq!(gpus(1).room_for(&request), u64::from(n));
    }
}
