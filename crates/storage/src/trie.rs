//! A map from numbers whose copies share their nodes: a clone is free, and an update copies one
//! path. That keeps a commit's cost independent of the number of tables and versions.

use std::sync::Arc;

const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;

type Link<T> = Option<Arc<Node<T>>>;

#[derive(Clone)]
enum Node<T> {
    Leaf(T),
    Branch(Vec<Link<T>>),
}

#[derive(Clone)]
pub(crate) struct Trie<T> {
    root: Link<T>,
    /// The number of branches above each leaf.
    height: u32,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { root: None, height: 0 }
    }
}

impl<T: Clone> Trie<T> {
    pub fn get(&self, key: u64) -> Option<&T> {
        let mut node = self.root.as_deref().filter(|_| self.has_room_for(key))?;
        let mut height = self.height;
        loop {
            match node {
                Node::Leaf(value) => return Some(value),
                Node::Branch(children) => node = children[digit(key, height)].as_deref()?,
            }
            height -= 1;
        }
    }

    pub fn insert(&mut self, key: u64, value: T) {
        while !self.has_room_for(key) {
            if let Some(root) = self.root.take() {
                let mut children = vec![None; WIDTH];
                children[0] = Some(root);
                self.root = Some(Arc::new(Node::Branch(children)));
            }
            self.height += 1;
        }
        set(&mut self.root, self.height, key, Some(value));
    }

    pub fn remove(&mut self, key: u64) {
        if self.get(key).is_some() {
            set(&mut self.root, self.height, key, None);
        }
    }

    fn has_room_for(&self, key: u64) -> bool {
        key.unbounded_shr(self.height * BITS) == 0
    }
}

fn digit(key: u64, height: u32) -> usize {
    (key >> ((height - 1) * BITS)) as usize % WIDTH
}

fn set<T: Clone>(link: &mut Link<T>, height: u32, key: u64, value: Option<T>) {
    if height == 0 {
        *link = value.map(|value| Arc::new(Node::Leaf(value)));
        return;
    }
    let node = link.get_or_insert_with(|| Arc::new(Node::Branch(vec![None; WIDTH])));
    if let Node::Branch(children) = Arc::make_mut(node) {
        set(&mut children[digit(key, height)], height - 1, key, value);
        if children.iter().all(Option::is_none) {
            *link = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_does_not_see_later_updates() {
        let keys = [0, 1, 15, 16, 4096, u64::MAX];
        let mut trie = Trie::default();
        keys.into_iter().for_each(|key| trie.insert(key, key));
        let copy = trie.clone();
        keys.into_iter().for_each(|key| trie.remove(key));
        assert!(trie.root.is_none());
        assert!(keys.iter().all(|key| copy.get(*key) == Some(key)));
        assert_eq!(copy.get(17), None);
    }
}
