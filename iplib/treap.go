package iplib

// key is an address as big-endian words. IPv4 has its own width because most
// ranges are IPv4, and their nodes then take 16 bytes.
type key interface{ [1]uint32 | [4]uint32 }

func toKey[K key](a uint128) (k K) {
	for i := len(k) - 1; i >= 0; i-- {
		k[i], a = uint32(a.lo), a.shiftRight(32)
	}
	return k
}

func fromKey[K key](k K) (a uint128) {
	for i := range len(k) {
		a = a.shiftLeft(32)
		a.lo |= uint64(k[i])
	}
	return a
}

func keyLess[K key](a, b K) bool {
	for i := range len(a) {
		if a[i] != b[i] {
			return a[i] < b[i]
		}
	}
	return false
}

const noNode = -1

// node is the range from start up to the next node's start.
type node[K key] struct {
	start       K
	left, right int32
	value       uint32
}

// treap is a search tree by address and a heap by priority, over ranges that
// tile an address family. Nodes sit in one slice in address order and link by
// index, so the garbage collector has nothing to scan.
type treap[K key] struct {
	nodes []node[K]
	root  int32
}

// priority scrambles a node's index. It stands in for a stored random number, and
// no choice of addresses can unbalance the tree.
func priority(i int32) uint64 {
	x := uint64(i+1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32
}

// newTreap links nodes, which are sorted and not empty, in linear time: each one
// joins the tree's right edge, and adopts the part of that edge that it outranks.
func newTreap[K key](nodes []node[K]) treap[K] {
	var edge []int32
	for i := range int32(len(nodes)) {
		nodes[i].left, nodes[i].right = noNode, noNode
		for p := priority(i); len(edge) > 0 && priority(edge[len(edge)-1]) < p; {
			nodes[i].left, edge = edge[len(edge)-1], edge[:len(edge)-1]
		}
		if len(edge) > 0 {
			nodes[edge[len(edge)-1]].right = i
		}
		edge = append(edge, i)
	}
	return treap[K]{nodes, edge[0]}
}

// find returns the value of the range that holds a.
func (t *treap[K]) find(a uint128) (value uint32) {
	k := toKey[K](a)
	for i := t.root; i != noNode; {
		n := &t.nodes[i]
		if keyLess(k, n.start) {
			i = n.left
		} else {
			i, value = n.right, n.value
		}
	}
	return value
}
