//! Orders blocks so that every loop is contiguous and starts with its head.
//!
//! This is the weak topological order of Bourdoncle, "Efficient chaotic iteration strategies with
//! widenings". It needs no structure in the code, so loops with two entries are fine.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

use super::{Block, Routine};

/// Takes blocks in order of discovery, in which a loop's dominating head comes before the rest.
pub(super) fn rank(mut blocks: Vec<Block>) -> Routine {
    let mut rank_of = vec![0; blocks.len()];
    let mut ranked = 0;
    let all: Vec<u32> = (0..blocks.len() as u32).collect();
    // Components still to be placed, the next one last, each with its enclosing loops.
    let mut pending: Vec<_> = components(&blocks, &all).map(|c| (c, Vec::new())).collect();
    while let Some((mut component, mut loops)) = pending.pop() {
        component.sort_unstable();
        let head = component[0];
        let repeats = blocks[head as usize].successors.iter().any(|&(_, to)| to == head);
        if repeats || component.len() > 1 {
            loops.push(ranked);
        }
        pending.extend(components(&blocks, &component[1..]).map(|c| (c, loops.clone())));
        blocks[head as usize].loops = loops;
        rank_of[head as usize] = ranked;
        ranked += 1;
    }
    for index in 0..blocks.len() {
        let Block { successors, loops, .. } = &blocks[index];
        let exit =
            successors.iter().find(|&&(_, to)| !blocks[to as usize].loops.starts_with(loops));
        blocks[index].loop_exit = exit.map(|&(address, _)| address);
    }
    let successors = blocks.iter_mut().flat_map(|block| &mut block.successors);
    successors.for_each(|(_, to)| *to = rank_of[*to as usize]);
    let mut by_rank: Vec<_> = rank_of.into_iter().zip(blocks).collect();
    by_rank.sort_by_key(|&(rank, _)| rank);
    by_rank.into_iter().map(|(_, block)| block).collect()
}

/// The strongly connected components among `members`, each before all that lead to it.
fn components(blocks: &[Block], members: &[u32]) -> impl Iterator<Item = Vec<u32>> + use<> {
    let mut graph = DiGraph::<u32, ()>::new();
    let nodes: FxHashMap<_, _> = members.iter().map(|&m| (m, graph.add_node(m))).collect();
    for member in members {
        for to in blocks[*member as usize].successors.iter().filter_map(|(_, to)| nodes.get(to)) {
            graph.add_edge(nodes[member], *to, ());
        }
    }
    kosaraju_scc(&graph).into_iter().map(move |c| c.into_iter().map(|node| graph[node]).collect())
}
