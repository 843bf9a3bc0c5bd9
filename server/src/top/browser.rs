//! Where the user is in the tree, and what has been learnt about that place.

use std::cmp::Reverse;

use zabra_wire::path;

use super::fetch::{Detail, Focus, Sight, Sizes};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Name,
    Nodes,
    Bytes,
}

pub struct Browser {
    pub directory: String,
    /// Its children, in `order`.
    pub names: Vec<String>,
    /// The directory's `pzxid` when it was listed.
    pub listed_at: Option<i64>,
    /// A name, so that the cursor stays on its node while others come and go.
    selected: Option<String>,
    order: Order,
    pub sizes: Option<Sizes>,
    detail: Option<Detail>,
    /// Lines of the data that are above the screen.
    pub scrolled: u16,
    /// Why the directory could not be listed.
    pub problem: Option<String>,
    /// Why it could not be measured.
    pub failed_measure: Option<String>,
}

impl Default for Browser {
    fn default() -> Self {
        Self::at(path::ROOT, None, Order::default())
    }
}

impl Browser {
    fn at(directory: &str, selected: Option<&str>, order: Order) -> Self {
        Self {
            directory: directory.to_owned(),
            names: Vec::new(),
            listed_at: None,
            selected: selected.map(str::to_owned),
            order,
            sizes: None,
            detail: None,
            scrolled: 0,
            problem: None,
            failed_measure: None,
        }
    }

    pub fn focus(&self) -> Focus {
        Focus { directory: self.directory.clone(), node: self.node() }
    }

    /// The directory, if its order needs sizes that are not known yet.
    pub fn unmeasured(&self) -> Option<String> {
        (self.order != Order::Name && self.sizes.is_none()).then(|| self.directory.clone())
    }

    /// The selected child, or the directory itself if it has none.
    pub fn node(&self) -> String {
        let child = self.selected.as_ref().map(|name| path::join(&self.directory, name));
        child.unwrap_or_else(|| self.directory.clone())
    }

    pub fn detail(&self) -> Option<&Detail> {
        self.detail.as_ref().filter(|detail| detail.path == self.node())
    }

    pub fn cursor(&self) -> Option<usize> {
        self.names.iter().position(|name| Some(name) == self.selected.as_ref())
    }

    pub fn step(&mut self, distance: isize) {
        self.select(self.cursor().unwrap_or(0).saturating_add_signed(distance));
    }

    pub fn scroll(&mut self, lines: isize) {
        self.scrolled = self.scrolled.saturating_add_signed(lines as i16);
    }

    pub fn descend(&mut self) {
        *self = Self::at(&self.node(), None, self.order);
    }

    pub fn ascend(&mut self) {
        if let Some((parent, name)) =
            path::split(&self.directory).filter(|_| self.directory != path::ROOT)
        {
            *self = Self::at(parent, Some(name), self.order);
        }
    }

    /// Asking for the present order again measures afresh.
    pub fn sort(&mut self, order: Order) {
        if std::mem::replace(&mut self.order, order) == order {
            self.sizes = None;
        }
        self.failed_measure = None;
        self.arrange();
    }

    pub fn show(&mut self, Sight { listing, detail }: Sight) {
        self.detail = Some(detail);
        let Some(listing) = listing else { return };
        let place = self.cursor();
        self.problem = listing.as_ref().err().map(ToString::to_string);
        self.listed_at = listing.as_ref().ok().map(|(_, stat)| stat.pzxid);
        self.names = listing.map(|(names, _)| names).unwrap_or_default();
        self.arrange();
        if self.cursor().is_none() {
            self.select(place.unwrap_or(0));
        }
    }

    pub fn weigh(&mut self, sizes: anyhow::Result<Sizes>) {
        self.failed_measure = sizes.as_ref().err().map(|error| format!("{error:#}"));
        self.sizes = Some(sizes.unwrap_or_default());
        self.arrange();
    }

    fn select(&mut self, place: usize) {
        self.selected = self.names.get(place).or(self.names.last()).cloned();
        self.scrolled = 0;
    }

    fn arrange(&mut self) {
        self.names.sort_unstable();
        let Some(sizes) = &self.sizes else { return };
        let size = |name: &String| sizes.get(name).copied().unwrap_or_default();
        match self.order {
            Order::Name => {}
            Order::Nodes => self.names.sort_by_cached_key(|name| Reverse(size(name).nodes)),
            Order::Bytes => self.names.sort_by_cached_key(|name| Reverse(size(name).bytes)),
        }
    }
}
