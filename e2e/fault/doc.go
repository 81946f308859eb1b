// Package fault tests Spate's promises on real processes while they are killed,
// frozen, cut off, and given bad, full or powerless disks. It has only tests;
// docs/guarantees.md says what each one shows.
package fault
