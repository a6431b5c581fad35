//! What a claim wants of a node's devices.

use std::fmt;
use std::sync::Arc;

use super::{Device, MAX_DEVICES, Share};
use crate::model::{Error, check_name};

const MAX_MODELS: usize = 64;

/// Some whole devices, or a share of one.
///
/// In configuration: `{"name": "gpu", "count": 2}` or
/// `{"name": "gpu", "share": "1/4", "models": ["T4"]}`.
///
/// ```
/// use wharfinger::device::{DeviceRequest, Share};
///
/// let quarter = DeviceRequest::shared("gpu", Share::new(1, 4)?).with_models(["T4", "A10"]);
/// assert_eq!(quarter.to_string(), "1/4 gpu (A10 or T4)");
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "Written", into = "Written"))]
pub struct DeviceRequest {
    name: Arc<str>,
    count: u32,
    share: Share,
    models: Vec<Arc<str>>,
}

impl DeviceRequest {
    /// `count` idle devices of the resource `name`.
    pub fn whole(name: &str, count: u32) -> Self {
        Self { name: name.into(), count, share: Share::WHOLE, models: Vec::new() }
    }

    /// A share of one device of the resource `name`. It never spans two devices.
    pub fn shared(name: &str, share: Share) -> Self {
        Self { share, ..Self::whole(name, 1) }
    }

    /// Accepts only devices of these models. Default: none are named, and any device will do.
    #[must_use]
    pub fn with_models(self, models: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut models: Vec<Arc<str>> = models.into_iter().map(|m| m.as_ref().into()).collect();
        models.sort_unstable();
        models.dedup();
        Self { models, ..self }
    }

    /// The resource's name, such as `gpu`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many devices it takes. A share takes one.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// How much it takes of each device.
    pub fn share(&self) -> Share {
        self.share
    }

    /// The acceptable models, in name order. None means any.
    pub fn models(&self) -> impl ExactSizeIterator<Item = &str> {
        self.models.iter().map(|model| &**model)
    }

    /// Whether `device` is of the right resource and an acceptable model.
    #[inline]
    pub fn accepts(&self, device: &Device) -> bool {
        *self.name == *device.name()
            && (self.models.is_empty() || self.models().any(|model| Some(model) == device.model()))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_name("device resource name", &self.name)?;
        if self.count as usize > MAX_DEVICES {
            return Err(Error::too_large("device count", self.count, MAX_DEVICES));
        }
        if self.models.len() > MAX_MODELS {
            return Err(Error::too_large("the number of models", self.models.len(), MAX_MODELS));
        }
        self.models().try_for_each(|model| check_name("device model", model))
    }
}

impl fmt::Display for DeviceRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.share {
            Share::WHOLE => write!(f, "{} {}", self.count, self.name)?,
            share => write!(f, "{share} {}", self.name)?,
        }
        match self.models.is_empty() {
            true => Ok(()),
            false => write!(f, " ({})", self.models.join(" or ")),
        }
    }
}

#[cfg(feature = "serde")]
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    count: Option<u32>,
    share: Option<Share>,
    #[serde(default)]
    models: Vec<Arc<str>>,
}

#[cfg(feature = "serde")]
impl TryFrom<Written> for DeviceRequest {
    type Error = Error;

    fn try_from(Written { name, count, share, models }: Written) -> Result<Self, Error> {
        let request = match (count.unwrap_or(1), share.unwrap_or(Share::WHOLE)) {
            (count, Share::WHOLE) => Self::whole(&name, count),
            (1, share) => Self::shared(&name, share),
            (count, _) => {
                return Err(Error::invalid("device count", count, "must be 1 for a share"));
            }
        };
        let request = request.with_models(models);
        request.check().map(|()| request)
    }
}

#[cfg(feature = "serde")]
impl From<DeviceRequest> for Written {
    fn from(DeviceRequest { name, count, share, models }: DeviceRequest) -> Self {
        Self { name: name.to_string(), count: Some(count), share: Some(share), models }
    }
}
