//! Strings with a form that the API server checks.

use std::ops::Deref;

use k8s_openapi::jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Seconds;

macro_rules! checked_string {
    ($name:ident, $max:literal, $pattern:literal) => {
        #[derive(
            Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
        )]
        pub struct $name(#[schemars(length(min = 1, max = $max), pattern($pattern))] pub String);

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }
    };
}

checked_string!(NamespaceName, 63, r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$");
checked_string!(ObjectName, 253, r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$");
checked_string!(Username, 127, r"^[A-Za-z0-9][-._A-Za-z0-9]*$");
checked_string!(ZnodePath, 512, r"^(/[^/\x00-\x1f\x7f]+)+$");
checked_string!(Text, 1024, r"^[^\x00-\x1f\x7f]*$");
checked_string!(BucketName, 63, r"^[a-z0-9][-.a-z0-9]*[a-z0-9]$");
checked_string!(RelativePath, 512, r"^[A-Za-z0-9][-._A-Za-z0-9]*(/[A-Za-z0-9][-._A-Za-z0-9]*)*$");
checked_string!(Url, 512, r"^https?://[-._:/A-Za-z0-9\[\]]+$");
checked_string!(Size, 8, r"^[1-9][0-9]{0,5}[MGT]i?$");
checked_string!(Period, 21, r"^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$");

impl Size {
    pub fn bytes(&self) -> u64 {
        bytes_of(self).unwrap_or_default()
    }
}

impl Period {
    pub fn seconds(&self) -> Seconds {
        self.parse().map_or(0, |period: SignedDuration| period.as_secs())
    }
}

/// The value of a Kubernetes quantity.
pub fn bytes_of(quantity: &str) -> Option<u64> {
    let (text, base) = quantity.strip_suffix('i').map_or((quantity, 1e3), |text| (text, 1024_f64));
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = match &text[number.len()..] {
        "m" => -1,
        "" => 0,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        "P" => 5,
        "E" => 6,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * base.powi(power)).ceil() as u64)
}
