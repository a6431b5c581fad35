//! One node's devices, and what is free of each.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{DeviceRequest, MAX_DEVICES, Share};
use crate::model::{Bytes, DeviceAddresses, Error, Set, check_name};

/// One device: the resource it belongs to, its address, and its model if that is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Device {
    name: Arc<str>,
    address: Arc<str>,
    model: Option<Arc<str>>,
}

impl Device {
    /// The device of the resource `name` at `address`, which is an index or a UUID.
    pub fn new(name: &str, address: &str) -> Self {
        Self { name: name.into(), address: address.into(), model: None }
    }

    /// One device for each address that a discovery script found.
    pub fn discovered(found: &DeviceAddresses) -> impl Iterator<Item = Self> {
        found.addresses().iter().map(|address| Self::new(found.name(), address))
    }

    /// Sets the model. Default: unknown, which serves only requests that name no model.
    #[must_use]
    pub fn with_model(self, model: &str) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// The resource's name, such as `gpu`.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The address.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The model.
    #[inline]
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The name and the model, which devices that can stand in for each other share.
    pub(crate) fn sort(&self) -> (&Arc<str>, &Option<Arc<str>>) {
        (&self.name, &self.model)
    }

    fn check(&self) -> Result<(), Error> {
        check_name("device resource name", &self.name)?;
        check_name("device address", &self.address)?;
        if self.address.contains(|c: char| c == ',' || c.is_control()) {
            // Addresses are joined by commas in variables such as CUDA_VISIBLE_DEVICES.
            let rule = "must not hold a comma or a control character";
            return Err(Error::invalid("device address", self.address.escape_debug(), rule));
        }
        self.model().map_or(Ok(()), |model| check_name("device model", model))
    }

    /// Checks a whole list, in which no address may repeat.
    pub(super) fn check_all(devices: &[Self]) -> Result<(), Error> {
        if devices.len() > MAX_DEVICES {
            return Err(Error::too_large("the number of devices", devices.len(), MAX_DEVICES));
        }
        let mut seen = Set::default();
        devices.iter().try_for_each(|device| {
            device.check()?;
            match seen.insert((device.name(), device.address())) {
                true => Ok(()),
                false => Err(Error::conflict("device address", &device.address, "is listed twice")),
            }
        })
    }
}

/// Positions in a pool, in rising order.
pub(crate) type Positions = SmallVec<[u16; 8]>;

/// What a [`DevicePool`] handed out. Releasing it uses it up, so it cannot be released twice.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "the devices stay taken until the claim is released"]
pub struct DeviceClaim {
    positions: Positions,
    share: Share,
}

impl DeviceClaim {
    /// The devices' positions in the pool, in rising order.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> {
        self.positions.iter().map(|&position| position.into())
    }

    /// How much it holds of each device.
    pub fn share(&self) -> Share {
        self.share
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Use {
    claimed: u64,
    outside: u64,
    out_of_service: bool,
}

impl Use {
    #[inline]
    fn free(self) -> u64 {
        self.capacity().saturating_sub(self.claimed + self.outside)
    }

    #[inline]
    fn capacity(self) -> u64 {
        if self.out_of_service { 0 } else { Share::PARTS }
    }
}

/// The devices of one node or worker.
///
/// A share goes on the fullest device that still has room, which keeps whole devices whole.
///
/// ```
/// use wharfinger::DeviceAddresses;
/// use wharfinger::device::{Device, DevicePool, DeviceRequest, Share};
///
/// let mut pool = DevicePool::new(Device::discovered(&DeviceAddresses::new("gpu", ["0", "1"])))?;
/// let half = pool.claim(&DeviceRequest::shared("gpu", Share::new(1, 2)?)).unwrap();
/// assert_eq!(pool.addresses(&half).addresses(), ["0"]);
/// assert!(pool.claim(&DeviceRequest::whole("gpu", 2)).is_none());
/// pool.release(half);
/// assert_eq!(pool.room_for(&DeviceRequest::whole("gpu", 2)), 1);
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct DevicePool {
    devices: Vec<Device>,
    uses: Vec<Use>,
}

impl DevicePool {
    /// A pool of idle devices. Their order gives each a position, and breaks ties.
    ///
    /// # Errors
    /// A name or address is malformed or repeated, or there are more than [`MAX_DEVICES`].
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Result<Self, Error> {
        let devices: Vec<_> = devices.into_iter().take(MAX_DEVICES + 1).collect();
        Device::check_all(&devices)?;
        Ok(Self { uses: vec![Use::default(); devices.len()], devices })
    }

    /// The devices, by position.
    #[inline]
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// What is free of each device, by position, in [parts](Share::PARTS).
    #[inline]
    pub fn free_parts(&self) -> impl ExactSizeIterator<Item = u64> {
        self.uses.iter().map(|used| used.free())
    }

    /// How many claims of `request` would fit. A request for no device fits `u64::MAX` times.
    pub fn room_for(&self, request: &DeviceRequest) -> u64 {
        self.room_among(self.free_parts(), request)
    }

    /// What would be free of each device if nothing were claimed.
    pub(crate) fn idle_parts(&self) -> impl ExactSizeIterator<Item = u64> {
        self.uses.iter().map(|used| used.capacity())
    }

    /// How many claims of `request` would fit if the devices had these parts `free`.
    #[inline]
    pub(crate) fn room_among(
        &self,
        free: impl Iterator<Item = u64>,
        request: &DeviceRequest,
    ) -> u64 {
        let shares: u64 =
            self.fitting(free, request).map(|(free, _)| free / request.share().parts()).sum();
        shares.checked_div(request.count().into()).unwrap_or(u64::MAX)
    }

    pub(crate) fn is_in_service(&self, position: usize) -> bool {
        !self.uses[position].out_of_service
    }

    /// A device that is out of service keeps its claims, and has nothing free.
    pub(crate) fn set_in_service(&mut self, position: usize, in_service: bool) {
        self.uses[position].out_of_service = !in_service;
    }

    /// Takes all that `request` asks for, or nothing.
    pub fn claim(&mut self, request: &DeviceRequest) -> Option<DeviceClaim> {
        self.claim_with_room(request, 0)
    }

    /// Like `claim`, but a share prefers the devices that have at least `parts` free.
    pub(crate) fn claim_with_room(
        &mut self,
        request: &DeviceRequest,
        parts: u64,
    ) -> Option<DeviceClaim> {
        let positions = self.choose(self.free_parts(), request, parts)?;
        Some(self.take(positions, request.share()))
    }

    /// The devices that `claim_with_room` would take if they had these parts `free`.
    #[inline]
    pub(crate) fn choose(
        &self,
        free: impl Iterator<Item = u64>,
        request: &DeviceRequest,
        parts: u64,
    ) -> Option<Positions> {
        let (count, fitting) = (request.count() as usize, self.fitting(free, request));
        let positions: Positions = match request.share() {
            Share::WHOLE => fitting.take(count).map(|(_, at)| at).collect(),
            _ => {
                let best = fitting.min_by_key(|&(free, _)| (free < parts, free));
                best.into_iter().map(|(_, at)| at).collect()
            }
        };
        (positions.len() == count).then_some(positions)
    }

    /// Takes `share` of each of the devices at `wanted`, as when adopting work after a restart.
    ///
    /// # Errors
    /// An address is unknown, repeated or short of room.
    pub fn claim_addresses(
        &mut self,
        wanted: &DeviceAddresses,
        share: Share,
    ) -> Result<DeviceClaim, Error> {
        let mut positions = SmallVec::new();
        for address in wanted.addresses() {
            let position = self.position(wanted.name(), address)?;
            if positions.contains(&(position as u16)) || self.uses[position].free() < share.parts()
            {
                return Err(Error::conflict("device address", address, "is taken"));
            }
            positions.push(position as u16);
        }
        positions.sort_unstable();
        Ok(self.take(positions, share))
    }

    /// Gives back a claim that this pool made.
    pub fn release(&mut self, claim: DeviceClaim) {
        for position in claim.positions() {
            if let Some(used) = self.uses.get_mut(position) {
                used.claimed = used.claimed.saturating_sub(claim.share.parts());
            }
        }
    }

    /// The addresses to tell the holder of a claim that this pool made.
    pub fn addresses(&self, claim: &DeviceClaim) -> DeviceAddresses {
        let held = || claim.positions().filter_map(|position| self.devices.get(position));
        DeviceAddresses::new(held().next().map_or("", Device::name), held().map(Device::address))
    }

    /// Records that programs outside the pool use `used` of a device's `capacity` of memory.
    /// A device that shows more in use than it has is simply full.
    ///
    /// # Errors
    /// The device is unknown.
    pub fn set_outside_use(
        &mut self,
        device: &Device,
        used: Bytes,
        capacity: Bytes,
    ) -> Result<(), Error> {
        let position = self.position(device.name(), device.address())?;
        let whole = u128::from(Share::PARTS);
        let parts = (whole * u128::from(used.get())).div_ceil(capacity.get().max(1).into());
        self.uses[position].outside = parts.min(whole) as u64;
        Ok(())
    }

    /// The free parts and the position of each device that could serve `request`.
    #[inline]
    fn fitting(
        &self,
        free: impl Iterator<Item = u64>,
        request: &DeviceRequest,
    ) -> impl Iterator<Item = (u64, u16)> {
        free.zip(0..).filter(move |&(free, position)| {
            free >= request.share().parts() && request.accepts(&self.devices[usize::from(position)])
        })
    }

    pub(crate) fn position(&self, name: &str, address: &str) -> Result<usize, Error> {
        let found = self.devices.iter().position(|d| d.address() == address && d.name() == name);
        found.ok_or_else(|| Error::unknown("device", format_args!("{name} {address}")))
    }

    pub(crate) fn take(&mut self, positions: Positions, share: Share) -> DeviceClaim {
        for &position in &positions {
            self.uses[usize::from(position)].claimed += share.parts();
        }
        DeviceClaim { positions, share }
    }
}
