//! Probabilities and rates as integers, because a run uses no floats.

use std::fmt;
use std::str::FromStr;

/// A ratio from 0% to 100%, in parts per million. Written as `"2.5%"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ratio(u32);

const MILLION: u32 = 1_000_000;
const PER_PERCENT: u32 = MILLION / 100;

impl Ratio {
    /// 0%.
    pub const ZERO: Ratio = Ratio(0);
    /// 100%.
    pub const ALL: Ratio = Ratio(MILLION);

    /// Creates a ratio of `parts` per hundred.
    pub const fn percent(parts: u32) -> Ratio {
        Ratio::per_million(parts * PER_PERCENT)
    }

    /// Creates a ratio of `parts` per million.
    pub const fn per_million(parts: u32) -> Ratio {
        assert!(parts <= MILLION, "a ratio is at most 100%");
        Ratio(parts)
    }

    /// Returns this fraction of `whole`, rounded down.
    #[inline]
    pub const fn of(self, whole: u64) -> u64 {
        let (parts, million) = (self.0 as u64, MILLION as u64);
        whole / million * parts + whole % million * parts / million
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{}.{:04}", self.0 / PER_PERCENT, self.0 % PER_PERCENT);
        write!(f, "{}%", digits.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for Ratio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%');
        // Parsing and one multiplication are exactly rounded, so every machine agrees.
        match number.and_then(|number| number.trim().parse::<f64>().ok()) {
            Some(percent @ 0.0..=100.0) => {
                Ok(Ratio((percent * f64::from(PER_PERCENT)).round() as u32))
            }
            _ => Err(format!(
                "`{text}` is not a percentage from \"0%\" to \"100%\""
            )),
        }
    }
}

crate::serde_as_text!(Ratio);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratio_round_trips_through_text() {
        for ratio in (0..=MILLION).step_by(125).chain(0..300).map(Ratio) {
            assert_eq!(ratio.to_string().parse(), Ok(ratio));
        }
    }

    #[test]
    fn parse_rejects_missing_percent_sign_and_out_of_range() {
        for text in ["0.5", "101%", "-1%", "NaN%", "%"] {
            assert!(text.parse::<Ratio>().is_err(), "{text}");
        }
    }
}
