//! Finds the blocks that can be reached from an entry point.
//!
//! Data that follows a call which never returns is decoded too. That is harmless: an unsupported
//! instruction is a fault only when it runs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Slot};
use crate::cycles;
use crate::isa::{Instruction, Op, PC, decode, flag};
use crate::spec::{Feature, Spec};

/// An address and the ITSTATE there.
type Node = (u32, u8);

/// The reach of the unconditional branch of ARMv6-M, in bytes.
const SHORT_BRANCH: u32 = 2040;

/// Blocks in order of discovery, with `successors` giving places in that order.
pub(super) fn blocks(spec: &Spec, entry: u32) -> Vec<Block> {
    let (decoded, leaders) = explore(spec, entry);
    let place: FxHashMap<Node, u32> = leaders.iter().copied().zip(0..).collect();
    let gather = |leader: &Node| {
        let (mut instructions, mut next) = (Vec::new(), vec![*leader]);
        while let Some(instruction) = decoded[&next[0]] {
            instructions.push(instruction);
            next = successors(spec, entry, &instruction);
            if next.first().is_none_or(|node| place.contains_key(node)) {
                break;
            }
        }
        next.retain(|_| !instructions.is_empty());
        Block {
            number: 0,
            address: leader.0,
            stub: spec.stub(leader.0),
            in_ram: spec.region(leader.0).is_some_and(|region| region.writable),
            calls: instructions.last().is_some_and(|last| is_call(spec, last)),
            is_return_point: false,
            loop_exit: None,
            slots: annotate(spec, &instructions),
            successors: next.iter().map(|node| (node.0, place[node])).collect(),
            loops: Vec::new(),
        }
    };
    let mut blocks: Vec<Block> = leaders.iter().map(gather).collect();
    let calls = blocks.iter().filter(|block| block.calls);
    for index in calls.map(|block| block.successors[0].1).chain([0]).collect::<Vec<_>>() {
        blocks[index as usize].is_return_point = true;
    }
    blocks
}

/// Every reachable instruction, and those that start a block in order of discovery.
fn explore(spec: &Spec, entry: u32) -> (FxHashMap<Node, Option<Instruction>>, Vec<Node>) {
    let spans = spec.window.iter().chain(&spec.leave_out);
    let marks = spans.flat_map(|span| [Some(span.start), span.end]).flatten();
    let marks: FxHashSet<u32> = marks.chain(spec.stubs.iter().map(|stub| stub.address)).collect();
    let (mut decoded, mut found) = (FxHashMap::default(), Vec::new());
    let mut leaders = FxHashSet::from_iter([(entry, 0)]);
    let mut pending = vec![(entry, 0)];
    while let Some(node) = pending.pop() {
        if decoded.contains_key(&node) {
            leaders.insert(node);
            continue;
        }
        let instruction = decode(spec.core, node.0, node.1, |address| spec.fetch(address));
        decoded.insert(node, instruction);
        found.push(node);
        if instruction.is_none() || marks.contains(&node.0) {
            leaders.insert(node);
        }
        if let Some(instruction) = instruction {
            let next = successors(spec, entry, &instruction);
            leaders.extend(next.iter().filter(|_| instruction.jumps()));
            pending.extend(next);
        }
    }
    found.retain(|node| leaders.contains(node));
    (decoded, found)
}

fn is_call(spec: &Spec, instruction: &Instruction) -> bool {
    match instruction.op {
        Op::BranchRegister { link, .. } => link,
        // Compilers for ARMv6-M use BL to jump within a long function.
        Op::Branch { link: true, target } => {
            let from = instruction.address;
            let within = |f: &crate::spec::Extent| {
                f.contains(from) && f.contains(target) && f.start != target
            };
            let far = !spec.core.has(Feature::Thumb2Subset) && from.abs_diff(target) > SHORT_BRANCH;
            !(far && spec.functions.iter().any(within))
        }
        _ => false,
    }
}

/// Whether a jump from `from` hands over to another function, which returns in its place.
pub(super) fn is_tail_call(spec: &Spec, from: u32, target: u32) -> bool {
    let functions = &spec.functions[spec.functions.partition_point(|f| f.start < target)..];
    let mut entered = functions.iter().take_while(|function| function.start == target).peekable();
    entered.peek().is_some() && !entered.any(|function| function.contains(from))
}

fn successors(spec: &Spec, entry: u32, instruction: &Instruction) -> Vec<Node> {
    let next = (instruction.next(), instruction.next_it);
    let mut nodes = match instruction.op {
        _ if is_call(spec, instruction) => return vec![next],
        Op::Unsupported(_) => Vec::new(),
        Op::Branch { target, .. } => vec![(target, 0)],
        Op::CompareBranch { target, .. } => vec![(target, 0), next],
        Op::TableBranch { rn: PC, size, .. } => table(spec, next.0, size.into()),
        _ if instruction.jumps() => Vec::new(),
        _ => return vec![next],
    };
    let stays = |&(target, _): &Node| {
        [entry, next.0].contains(&target) || !is_tail_call(spec, instruction.address, target)
    };
    nodes.retain(stays);
    nodes.extend(instruction.is_conditional().then_some(next));
    nodes
}

/// The targets of a branch table, which ends at the latest where the first of them begins.
fn table(spec: &Spec, start: u32, size: usize) -> Vec<Node> {
    let (mut targets, mut end, mut address) = (Vec::new(), u32::MAX, start);
    while let Some(entry) = spec.image(address, size).filter(|_| address < end) {
        let offset = entry.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
        let target = start.wrapping_add(2 * offset);
        address += size as u32;
        if target < address {
            break;
        }
        end = end.min(target);
        targets.push((target, 0));
    }
    targets
}

fn annotate(spec: &Spec, instructions: &[Instruction]) -> Vec<Slot> {
    let mut live = !0;
    let mut slots = Vec::with_capacity(instructions.len());
    for (index, &instruction) in instructions.iter().enumerate().rev() {
        let written = instruction.op.flags_written();
        let cycles = cycles::base(spec.core, &instruction, instructions[..index].last());
        slots.push(Slot { instruction, cycles, live_flags: written & live });
        if !instruction.is_conditional() {
            live &= !written;
        }
        live |= instruction.op.flags_read() | flag::tested_by(instruction.condition);
    }
    slots.reverse();
    slots
}
