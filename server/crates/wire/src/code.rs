//! Enumerations that travel as an `i32`.

/// Declares the enumeration together with its conversions, so that each number is written once.
macro_rules! coded_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        #[repr(i32)]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The number on the wire.
            #[inline]
            pub const fn code(self) -> i32 {
                self as i32
            }

            #[inline]
            pub const fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl $crate::Decode<'_> for $name {
            #[inline]
            fn decode(reader: &mut $crate::Reader<'_>) -> Result<Self, $crate::DecodeError> {
                let code = reader.i32()?;
                Self::from_code(code).ok_or($crate::DecodeError::UnknownCode(code))
            }
        }
    };
}
