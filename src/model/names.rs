//! Names that come from outside: hosts, racks, nodes and offers. All are cheap to clone.
//!
//! A short name is stored in place, so copying it follows no pointer and takes no atomic step.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use smol_str::SmolStr;

use super::{Error, clip};

/// The most bytes in any name or textual id.
pub const MAX_NAME_LEN: usize = 512;

#[inline]
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    match name.len() {
        0 => Err(Error::invalid(what, name, "must not be empty")),
        1..=MAX_NAME_LEN => Ok(()),
        _ => Err(Error::too_large(what, clip(name, 100), format_args!("{MAX_NAME_LEN} bytes"))),
    }
}

/// `*` is refused as a host or rack name, since managers use it to mean "anywhere".
#[inline]
fn check_place(what: &str, name: &str) -> Result<(), Error> {
    if name == "*" {
        return Err(Error::invalid(what, name, "is reserved for \"anywhere\""));
    }
    check_name(what, name)
}

/// A machine's name. Letter case and a trailing dot do not matter, and the spelling is kept.
///
/// ```
/// use wharfinger::HostName;
///
/// assert_eq!(HostName::from("Node1.Example.com."), HostName::from("node1.example.com"));
/// ```
#[derive(Clone)]
pub struct HostName {
    text: SmolStr,
    hash: u64,
}

impl HostName {
    /// The name as it was spelt.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn new(text: &str) -> Self {
        let mut hasher = rustc_hash::FxHasher::default();
        for chunk in without_dot(clip(text, MAX_NAME_LEN + 1)).as_bytes().chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            word.make_ascii_lowercase();
            hasher.write(&word);
        }
        Self { text: text.into(), hash: hasher.finish() }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), Error> {
        // Only a name that is too long or very short can be wrong.
        if (3..=MAX_NAME_LEN).contains(&self.text.len()) { Ok(()) } else { self.check_closely() }
    }

    #[inline(never)]
    fn check_closely(&self) -> Result<(), Error> {
        check_place("host name", without_dot(&self.text))
    }

    #[inline]
    pub(crate) fn is_spelt_like(&self, other: &Self) -> bool {
        self.text == other.text
    }

    #[inline]
    pub(crate) fn hash_code(&self) -> u64 {
        self.hash
    }

    fn folded(&self) -> impl Iterator<Item = u8> {
        without_dot(&self.text).bytes().map(|byte| byte.to_ascii_lowercase())
    }

    #[cold]
    fn folds_like(&self, other: &Self) -> bool {
        self.folded().eq(other.folded())
    }
}

#[inline]
fn without_dot(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

impl PartialEq for HostName {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && (self.is_spelt_like(other) || self.folds_like(other))
    }
}

impl Eq for HostName {}

impl Hash for HostName {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Ord for HostName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for HostName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The conversions and printing that every name has.
macro_rules! textual {
    ($name:ident) => {
        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self::new(text)
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self::new(&text)
            }
        }

        impl From<&String> for $name {
            fn from(text: &String) -> Self {
                Self::new(text)
            }
        }

        impl From<&$name> for $name {
            fn from(name: &$name) -> Self {
                name.clone()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.as_str().fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), f)
            }
        }

        super::stored::as_text!($name, |text| Ok::<_, Error>($name::from(text)));
    };
}

/// A name that is compared exactly.
macro_rules! exact_name {
    ($(#[$doc:meta])* $name:ident, $check:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(SmolStr);

        impl $name {
            /// The name.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            fn new(text: &str) -> Self {
                Self(text.into())
            }

            pub(crate) fn check(&self) -> Result<(), Error> {
                $check($what, &self.0)
            }
        }

        textual!($name);
    };
}

textual!(HostName);
exact_name!(
    /// Names a group of hosts that are near each other, such as a rack or a zone.
    RackName, check_place, "rack name"
);
exact_name!(
    /// Names one node manager or agent. A host may run several, and they may come and go.
    NodeId, check_name, "node id"
);
exact_name!(
    /// Names a resource offer.
    OfferId, check_name, "offer id"
);
