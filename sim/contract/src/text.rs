//! The text form of durations and other scalar values in scenarios and plans.

/// Serialises a type as its `Display` text, and reads it back through `FromStr`.
#[doc(hidden)]
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Human-readable durations: `12ms`, `1.5s`, `2min`. Usable as `#[serde(with)]`.
pub mod duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    /// The maximum duration. Sums of such durations cannot overflow simulated time.
    pub const MAX: Duration = Duration::from_secs(365 * 24 * 3600);

    /// Parses a duration. The error names the cause.
    pub fn parse(text: &str) -> Result<Duration, String> {
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if duration <= MAX => Ok(duration),
            Ok(_) => Err(format!("`{text}` is longer than the limit of a year")),
            Err(cause) => Err(format!("`{text}` is not a duration like \"12ms\": {cause}")),
        }
    }

    /// Formats a duration so that [`parse`] returns it exactly.
    pub fn format(duration: Duration) -> String {
        if duration.is_zero() {
            return "0s".to_owned();
        }
        format!("{duration:?}").replace('µ', "u")
    }

    /// Writes a duration as text.
    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format(*duration))
    }

    /// Reads a duration from text.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn every_microsecond_survives_a_round_trip() {
            for micros in (0..3_000_000_000).step_by(99_991).chain(0..2_000) {
                let duration = Duration::from_micros(micros);
                assert_eq!(parse(&format(duration)), Ok(duration));
            }
        }

        #[test]
        fn a_duration_that_could_overflow_is_rejected() {
            assert!(parse("500000years").unwrap_err().contains("limit"));
        }
    }
}
