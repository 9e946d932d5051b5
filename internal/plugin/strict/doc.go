// Package strict finds mistakes in configs that are valid, but would reach no node or no
// agent, or that an agent would not be allowed to apply.
//
// Of this module it may import the API types, render, hostconfig, the model of nodestate
// and the agent's settings.
package strict
