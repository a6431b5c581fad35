//! Why a claim was refused.

use std::fmt;

/// What keeps a request off a node. A node counts under the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Obstacle {
    /// The node is draining.
    Draining,
    /// It is outside the request's hosts or rack.
    Elsewhere,
    /// The request avoids its host.
    Avoided,
    /// Its labels do not match.
    Labels,
    /// It has no device of an acceptable model.
    DeviceModel,
    /// It has too few free cores.
    Cores,
    /// It has too little free memory.
    Memory,
    /// It has too little of a named resource free.
    Named,
    /// Its devices have too little room.
    Devices,
}

impl Obstacle {
    const ALL: [Self; 9] = [
        Self::Draining,
        Self::Elsewhere,
        Self::Avoided,
        Self::Labels,
        Self::DeviceModel,
        Self::Cores,
        Self::Memory,
        Self::Named,
        Self::Devices,
    ];
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Draining => "draining",
            Self::Elsewhere => "outside the wanted hosts or rack",
            Self::Avoided => "avoided",
            Self::Labels => "with the wrong labels",
            Self::DeviceModel => "with no acceptable device",
            Self::Cores => "short of cores",
            Self::Memory => "short of memory",
            Self::Named => "short of a named resource",
            Self::Devices => "short of devices",
        })
    }
}

/// How a request stands against the nodes: how many units fit, and what is in the way.
///
/// It prints as, for example, `busy: room for 0 of 1; nodes: 3 short of cores, 1 draining`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Refusal {
    pub(super) wanted: u32,
    pub(super) room: u64,
    pub(super) idle_room: u64,
    pub(super) level: Option<String>,
    pub(super) nodes: [u32; Obstacle::ALL.len()],
}

impl Refusal {
    pub(super) fn new(wanted: u32) -> Self {
        Self { wanted, room: 0, idle_room: 0, level: None, nodes: Default::default() }
    }

    /// How many units were asked for.
    pub fn wanted(&self) -> u32 {
        self.wanted
    }

    /// How many units fit now.
    pub fn room(&self) -> u64 {
        self.room
    }

    /// How many units would fit if every claim were released. Draining nodes do not count.
    pub fn idle_room(&self) -> u64 {
        self.idle_room
    }

    /// If the units must be in one domain, its level. The rooms are then those of the best domain.
    pub fn level(&self) -> Option<&str> {
        self.level.as_deref()
    }

    /// Whether releases could make room. If not, only a change of nodes can.
    pub fn can_ever_fit(&self) -> bool {
        self.idle_room >= self.wanted.into()
    }

    /// How many nodes have `obstacle` in the way.
    pub fn nodes(&self, obstacle: Obstacle) -> u32 {
        self.nodes[obstacle as usize]
    }

    /// Each obstacle that some node has, with the number of those nodes.
    pub fn obstacles(&self) -> impl Iterator<Item = (Obstacle, u32)> {
        Obstacle::ALL.into_iter().zip(self.nodes).filter(|&(_, nodes)| nodes > 0)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wanted, room, idle_room, .. } = self;
        if let Some(level) = self.level().filter(|_| !self.can_ever_fit()) {
            write!(
                f,
                "can never fit: one idle {level} would have room for {idle_room} of {wanted}"
            )?;
        } else if let Some(level) = self.level() {
            write!(f, "busy: one {level} has room for {room} of {wanted}")?;
        } else if !self.can_ever_fit() {
            write!(f, "can never fit: idle nodes would have room for {idle_room} of {wanted}")?;
        } else if *room < u64::from(*wanted) {
            write!(f, "busy: room for {room} of {wanted}")?;
        } else {
            write!(f, "there is room for {wanted}, if the placement policy takes it")?;
        }
        for (index, (obstacle, nodes)) in self.obstacles().enumerate() {
            write!(f, "{} {nodes} {obstacle}", if index == 0 { "; nodes:" } else { "," })?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}
