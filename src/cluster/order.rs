//! The orders in which nodes can be tried.

/// An order of nodes. Ties go by id: rising in the rising orders, and falling in the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum NodeOrder {
    /// The node with the most free cores comes first.
    #[default]
    MostFreeCores,
    /// The node with the fewest free cores comes first.
    FewestFreeCores,
    /// The node with the most free memory comes first.
    MostFreeMemory,
    /// The node with the least free memory comes first.
    LeastFreeMemory,
    /// The node with the lowest id comes first.
    Id,
    /// The node that was added first comes first.
    Added,
}
