//! How each type of value is laid out in a file.

use rediskube_model::backup::Format;

use super::packed::Packing;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    String,
    /// A count, and then each element.
    Counted(Element),
    /// One string that holds all elements.
    Packed(Collection, Packing),
    /// A listpack of fields, values and expiries.
    PackedExpiringHash {
        has_earliest: bool,
    },
    /// A count, and then each node of a list.
    Quicklist(Packing),
    /// With the version of its layout, from 1 to 5.
    Stream(u8),
    Array,
    Module,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    List,
    Set,
    SortedSet,
    Hash,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Item,
    Member,
    MemberAndTextScore,
    MemberAndScore,
    Field,
    /// From the release candidates of Redis 7.4.
    ExpiryAndField,
    /// The expiry is relative to the earliest, which precedes the count.
    DelayAndField,
    /// Valkey's.
    FieldAndExpiry,
}

impl Kind {
    pub fn of(code: u8, format: Format) -> Option<Self> {
        use {Collection::*, Element::*, Packing::*};
        Some(match code {
            0 => Self::String,
            1 => Self::Counted(Item),
            2 => Self::Counted(Member),
            3 => Self::Counted(MemberAndTextScore),
            4 => Self::Counted(Field),
            5 => Self::Counted(MemberAndScore),
            7 => Self::Module,
            9 => Self::Packed(Hash, Zipmap),
            10 => Self::Packed(List, Ziplist),
            11 => Self::Packed(Set, Intset),
            12 => Self::Packed(SortedSet, Ziplist),
            13 => Self::Packed(Hash, Ziplist),
            14 => Self::Quicklist(Ziplist),
            15 => Self::Stream(1),
            16 => Self::Packed(Hash, Listpack),
            17 => Self::Packed(SortedSet, Listpack),
            18 => Self::Quicklist(Listpack),
            19 => Self::Stream(2),
            20 => Self::Packed(Set, Listpack),
            21 => Self::Stream(3),
            // From here on the engines give the same numbers to different types.
            22 if format.is_valkeys() => Self::Counted(FieldAndExpiry),
            _ if format.is_valkeys() || format < Format(12) => return None,
            22 => Self::Counted(ExpiryAndField),
            23 | 25 => Self::PackedExpiringHash {
                has_earliest: code == 25,
            },
            24 => Self::Counted(DelayAndField),
            26 => Self::Stream(4),
            27 => Self::Stream(5),
            28 => Self::Array,
            _ => return None,
        })
    }

    pub fn collection(self) -> Option<Collection> {
        match self {
            Self::Counted(element) => Some(element.collection()),
            Self::Packed(collection, _) => Some(collection),
            Self::PackedExpiringHash { .. } => Some(Collection::Hash),
            Self::Quicklist(_) => Some(Collection::List),
            Self::String | Self::Stream(_) | Self::Array | Self::Module => None,
        }
    }
}

impl Element {
    pub fn collection(self) -> Collection {
        match self {
            Self::Item => Collection::List,
            Self::Member => Collection::Set,
            Self::MemberAndTextScore | Self::MemberAndScore => Collection::SortedSet,
            Self::Field | Self::ExpiryAndField | Self::DelayAndField | Self::FieldAndExpiry => {
                Collection::Hash
            }
        }
    }
}
