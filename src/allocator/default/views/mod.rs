//! The three ways to talk to a manager. This is the one place that chooses between them.

mod ask;
mod avoid_list;
mod conversation;
mod create;
mod create_commands;
mod offer;
mod open_offer;

use ask::AskView;
pub(super) use conversation::Conversation;
use create::CreateView;
use offer::OfferView;

use crate::model::message::View;

/// All three exist, since reports may come before a session says which view is in use.
#[derive(Debug, Default)]
pub(super) struct Views {
    in_use: View,
    ask: AskView,
    create: CreateView,
    offer: OfferView,
}

impl Views {
    pub(super) fn select(&mut self, view: View) {
        self.in_use = view;
    }

    pub(super) fn selected(&self) -> View {
        self.in_use
    }

    #[inline]
    pub(super) fn get(&self) -> &dyn Conversation {
        match self.in_use {
            View::Ask => &self.ask,
            View::Create => &self.create,
            View::Offer => &self.offer,
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut dyn Conversation {
        match self.in_use {
            View::Ask => &mut self.ask,
            View::Create => &mut self.create,
            View::Offer => &mut self.offer,
        }
    }

    /// Where offers go, whichever view is in use.
    pub(super) fn offers(&mut self) -> &mut OfferView {
        &mut self.offer
    }
}
