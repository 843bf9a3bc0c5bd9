//! Reading and walking nodes, in the live tree or in a frozen copy.

use std::hint::black_box;

use triomphe::Arc;
use zabra_wire::Stat;

use super::page::{Extra, Node, NodeId, Page};
use crate::meta::{Lifetime, Meta};

/// All the nodes. A clone shares each page until one side writes to it.
///
/// This `Arc` has no weak count, so a write checks for other owners without a locked instruction.
#[derive(Clone, Default)]
pub struct Pages(pub(super) Vec<Arc<Page>>);

impl Pages {
    #[inline]
    pub fn get(&self, id: NodeId) -> NodeRef<'_> {
        NodeRef { pages: self, page: &self.0[id.page()], id }
    }

    /// Reads the node's fixed part, and its page's count of owners, which a write checks.
    #[inline]
    pub fn touch_node(&self, id: NodeId) {
        let page = &self.0[id.page()];
        page.touch_node(id.slot());
        black_box(Arc::strong_count(page));
    }

    /// Reads the record of the node's last change.
    #[inline]
    pub fn touch_edit(&self, id: NodeId) {
        self.0[id.page()].touch_edit(id.slot());
    }

    /// Reads the start of the node's name.
    #[inline]
    pub(super) fn touch_name(&self, id: NodeId) {
        black_box(self.get(id).name().first().copied());
    }

    /// Reads the first few cache lines of the node's name and value.
    #[inline]
    pub fn touch_body(&self, id: NodeId) {
        let (name, data) = self.0[id.page()].body(id.slot());
        let data = data.unwrap_or_default();
        black_box((name.first().copied(), data.get(48).copied(), data.last().copied()));
    }

    pub(super) fn add_page(&mut self) {
        self.0.push(Arc::new(Page::new()));
    }

    #[inline]
    pub(super) fn page_mut(&mut self, id: NodeId) -> &mut Page {
        Arc::make_mut(&mut self.0[id.page()])
    }
}

#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    pages: &'a Pages,
    page: &'a Page,
    pub id: NodeId,
}

impl<'a> NodeRef<'a> {
    #[inline]
    pub(super) fn node(self) -> &'a Node {
        &self.page.nodes[self.id.slot()]
    }

    #[inline]
    pub(super) fn extra(self) -> Option<&'a Extra> {
        self.page.extra(self.id.slot())
    }

    #[inline]
    pub fn name(self) -> &'a [u8] {
        self.page.body(self.id.slot()).0
    }

    pub fn name_str(self) -> &'a str {
        str::from_utf8(self.name()).expect("names are stored from strings")
    }

    #[inline]
    pub fn data(self) -> Option<&'a [u8]> {
        self.page.body(self.id.slot()).1
    }

    #[inline]
    pub fn data_len(self) -> usize {
        self.data().map_or(0, <[u8]>::len)
    }

    pub fn acl(self) -> u32 {
        self.node().acl
    }

    pub fn lifetime(self) -> Lifetime {
        self.extra().map_or(Lifetime::Persistent, |extra| extra.lifetime)
    }

    pub fn child_count(self) -> u32 {
        self.extra().map_or(0, |extra| extra.children)
    }

    #[inline]
    pub fn meta(self) -> Meta {
        self.page.meta(self.id.slot())
    }

    #[inline]
    pub fn stat(self) -> Stat {
        self.meta().stat(self.data_len(), self.child_count())
    }

    pub fn parent(self) -> Option<Self> {
        self.node().parent.map(|id| self.pages.get(id))
    }

    fn first_child(self) -> Option<Self> {
        self.extra()?.first_child.map(|id| self.pages.get(id))
    }

    fn next_sibling(self) -> Option<Self> {
        self.node().next.map(|id| self.pages.get(id))
    }

    /// Oldest first.
    pub fn children(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.first_child(), |child| child.next_sibling())
    }

    /// This node and all below it, parents first, each with its depth below this one.
    pub fn subtree(self) -> impl Iterator<Item = (Self, usize)> {
        std::iter::successors(Some((self, 0)), |&(node, depth)| node.walk_on(depth))
    }

    /// The step after this node in a walk that began `depth` levels above it.
    pub fn walk_on(mut self, mut depth: usize) -> Option<(Self, usize)> {
        if let Some(child) = self.first_child() {
            return Some((child, depth + 1));
        }
        while depth > 0 {
            if let Some(sibling) = self.next_sibling() {
                return Some((sibling, depth));
            }
            (self, depth) = (self.parent()?, depth - 1);
        }
        None
    }

    pub fn path(self) -> String {
        let mut names: Vec<_> = self.lineage().map(Self::name_str).collect();
        names.reverse();
        if names.len() == 1 { "/".to_owned() } else { names.join("/") }
    }

    /// The length of [`Self::path`], but zero for the root.
    pub fn path_len(self) -> usize {
        self.lineage().map(|node| 1 + node.name().len()).sum::<usize>() - 1
    }

    fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }
}
