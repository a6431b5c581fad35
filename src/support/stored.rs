//! Stored formats, and how one grows.
//!
//! Formats such as postcard write no field names, so the layout of a released type is frozen. A
//! format grows at its top level alone: raise the version in its [`versioned!`], and append a field
//! marked `since` that version. Older data reads with that field's default, and the code that
//! restores it can look at `version` to fill it better. What a nested type lacks goes in such a
//! field too, as a table beside the old one.

/// Gives each type the derives of a part of a stored format.
macro_rules! stored {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[cfg_attr(feature = "serde", serde(deny_unknown_fields, rename_all = "snake_case"))]
        $item
    )*};
}

/// Declares the top level of a stored format: a struct whose first field is `version`, and that
/// reads every version up to `VERSION`. A value that was read is written again in its own version.
macro_rules! versioned {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident, version $version:literal {$(
            $(#[$field_meta:meta])*
            $field_visibility:vis $field:ident: $type:ty $(= since $since:literal)?,
        )*}
    ) => {
        $(#[$meta])*
        $visibility struct $name {
            pub(crate) version: u32,
            $($(#[$field_meta])* $field_visibility $field: $type,)*
        }

        impl $name {
            pub(crate) const VERSION: u32 = $version;
        }

        #[cfg(feature = "serde")]
        const _: () = {
            use serde::de::{self, Error as _};
            use serde::ser::SerializeStruct as _;

            const FIELDS: &[&str] = &["version", $(stringify!($field)),*];

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    let absent = [$($(self.version < $since,)?)*].iter().filter(|it: &&bool| **it).count();
                    let mut fields = to.serialize_struct(stringify!($name), FIELDS.len() - absent)?;
                    fields.serialize_field("version", &self.version)?;
                    $(if true $(&& self.version >= $since)? {
                        fields.serialize_field(stringify!($field), &self.$field)?;
                    })*
                    fields.end()
                }
            }

            /// The fields that have been read so far.
            #[derive(Default)]
            struct Fields {
                version: Option<u32>,
                $($field: Option<$type>,)*
            }

            impl Fields {
                fn finish<E: de::Error>(self) -> Result<$name, E> {
                    let version = self.version.ok_or_else(|| E::missing_field("version"))?;
                    $(
                        let $field = self.$field;
                        $(let $field = match (version < $since, $field) {
                            (true, Some(_)) => return Err(E::unknown_field(stringify!($field), &[])),
                            (true, None) => Some(Default::default()),
                            (false, read) => read,
                        };)?
                        // As in serde's derive, an `Option` may be left out: TOML has no null.
                        let $field = match $field {
                            Some(read) => read,
                            None => serde::Deserialize::deserialize(de::value::UnitDeserializer::new())
                                .map_err(|_: E| E::missing_field(stringify!($field)))?,
                        };
                    )*
                    Ok($name { version, $($field),* })
                }
            }

            /// A field's place in `FIELDS`, which formats give by name or by number.
            #[derive(serde::Deserialize)]
            #[serde(field_identifier)]
            #[allow(non_camel_case_types)]
            enum Field {
                version,
                $($field,)*
            }

            impl<'de> de::Visitor<'de> for Fields {
                type Value = $name;

                fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str(concat!("struct ", stringify!($name)))
                }

                fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut from: A) -> Result<$name, A::Error> {
                    let version = from.next_element()?.ok_or_else(|| A::Error::missing_field("version"))?;
                    self.version = Some($crate::support::check_version(version, $version)?);
                    $(if true $(&& version >= $since)? {
                        let missing = || A::Error::missing_field(stringify!($field));
                        self.$field = Some(from.next_element()?.ok_or_else(missing)?);
                    })*
                    self.finish()
                }

                // Keys may come in any order, so the version may be the last thing that is read.
                fn visit_map<A: de::MapAccess<'de>>(mut self, mut from: A) -> Result<$name, A::Error> {
                    while let Some(field) = from.next_key()? {
                        let (name, repeated) = match field {
                            Field::version => {
                                let version = $crate::support::check_version(from.next_value()?, $version)?;
                                ("version", self.version.replace(version).is_some())
                            }
                            $(Field::$field => {
                                (stringify!($field), self.$field.replace(from.next_value()?).is_some())
                            })*
                        };
                        if repeated {
                            return Err(A::Error::duplicate_field(name));
                        }
                    }
                    self.finish()
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    from.deserialize_struct(stringify!($name), FIELDS, Fields::default())
                }
            }
        };
    };
}

pub(crate) use {stored, versioned};

/// Passes on a version that this release can read.
#[cfg(feature = "serde")]
pub(crate) fn check_version<E: serde::de::Error>(found: u32, latest: u32) -> Result<u32, E> {
    let rule = match found {
        0 => "never existed",
        _ if found > latest => "is newer than this release",
        _ => return Ok(found),
    };
    let older = if latest > 1 { " and older" } else { "" };
    Err(E::custom(format_args!(
        "format version `{found}` {rule}; it reads version {latest}{older}"
    )))
}

#[cfg(all(test, feature = "serde"))]
mod tests {
    versioned! {
        #[derive(Debug, PartialEq)]
        struct First, version 1 {
            name: String,
            note: Option<u8>,
        }
    }

    versioned! {
        #[derive(Debug, PartialEq)]
        struct Second, version 2 {
            name: String,
            note: Option<u8>,
            sizes: Vec<u32> = since 2,
        }
    }

    fn first() -> First {
        First { version: First::VERSION, name: "a".into(), note: None }
    }

    fn second(version: u32, sizes: Vec<u32>) -> Second {
        Second { version, name: "a".into(), note: None, sizes }
    }

    #[test]
    fn an_older_version_reads_without_field_names_and_leaves_what_follows_it() {
        let bytes = postcard::to_allocvec(&(first(), 7u8)).unwrap();
        let read: (Second, u8) = postcard::from_bytes(&bytes).unwrap();
        assert_eq!(read, (second(1, vec![]), 7));
        assert_eq!(postcard::to_allocvec(&read).unwrap(), bytes);
    }

    #[test]
    fn named_fields_read_in_any_order_and_without_nulls() {
        let sorted = serde_json::to_value(second(Second::VERSION, vec![3])).unwrap();
        assert_eq!(serde_json::from_value::<Second>(sorted).unwrap(), second(2, vec![3]));
        let text = toml::to_string(&first()).unwrap();
        assert_eq!(toml::from_str::<Second>(&text).unwrap(), second(1, vec![]));
    }

    #[test]
    fn data_that_does_not_match_its_version_is_refused() {
        for (text, complaint) in [
            (r#"{"version":3}"#, "`3` is newer than this release; it reads version 2 and older"),
            (r#"{"version":0}"#, "`0` never existed"),
            (r#"{"version":2,"name":"a"}"#, "missing field `sizes`"),
            (r#"{"version":1,"name":"a","sizes":[]}"#, "unknown field `sizes`"),
            (r#"{"version":1,"name":"a","name":"b"}"#, "duplicate field `name`"),
            (r#"{"name":"a"}"#, "missing field `version`"),
        ] {
            let error = serde_json::from_str::<Second>(text).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
