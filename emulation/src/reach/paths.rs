//! Numbers the call paths. A recursive call goes back to the path on which its site first stood.

use rustc_hash::FxHashMap;

use crate::taint::derive;

/// Bounds the memory. Past it, a new path counts as its caller's.
const MOST_PATHS: usize = 1 << 18;

pub type Path = u32;

struct Node {
    parent: Path,
    site: u32,
    /// The same for this path in any table.
    digest: u64,
}

pub struct Paths {
    nodes: Vec<Node>,
    children: FxHashMap<(Path, u32), Path>,
    /// The callers last asked for, each with the path that ends in it.
    last: Vec<(u32, Path)>,
    pub overflowed: bool,
}

impl Default for Paths {
    fn default() -> Self {
        let nodes = vec![Node { parent: 0, site: 0, digest: 0 }];
        Self { nodes, children: FxHashMap::default(), last: Vec::new(), overflowed: false }
    }
}

impl Paths {
    pub fn find(&mut self, callers: &[u32]) -> Path {
        let shared =
            self.last.iter().zip(callers).take_while(|(last, site)| last.0 == **site).count();
        self.last.truncate(shared);
        let mut path = self.last.last().map_or(0, |&(_, path)| path);
        for &site in &callers[shared..] {
            path = self.child(path, site);
            self.last.push((site, path));
        }
        path
    }

    fn child(&mut self, parent: Path, site: u32) -> Path {
        if let Some(&known) = self.children.get(&(parent, site)) {
            return known;
        } else if self.children.len() >= MOST_PATHS {
            self.overflowed = true;
            return parent;
        }
        let earlier = self.ancestry(parent).find(|&path| self.nodes[path as usize].site == site);
        let path = earlier.unwrap_or_else(|| {
            self.nodes.push(Node {
                parent,
                site,
                digest: derive(self.digest(parent), site.into()),
            });
            self.nodes.len() as Path - 1
        });
        self.children.insert((parent, site), path);
        path
    }

    fn ancestry(&self, path: Path) -> impl Iterator<Item = Path> {
        std::iter::successors(Some(path), |&path| Some(self.nodes[path as usize].parent))
            .take_while(|&path| path != 0)
    }

    pub fn digest(&self, path: Path) -> u64 {
        self.nodes[path as usize].digest
    }

    /// Outermost first.
    pub fn callers(&self, path: Path) -> Vec<u32> {
        let mut sites: Vec<_> =
            self.ancestry(path).map(|path| self.nodes[path as usize].site).collect();
        sites.reverse();
        sites
    }
}
