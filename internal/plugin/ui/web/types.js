// The data that the plugin sends. The Go package view defines it, and says what each field
// means. A time is a string in RFC 3339, and an empty list is left out.

/**
 * @typedef {object} Page
 * @property {string} [cluster]
 * @property {boolean} [loading]
 * @property {{title: string, message: string, since: string}} [outage]
 * @property {string[]} [notes]
 * @property {Fleet} [fleet]
 * @property {Summary[]} [rollouts]
 * @property {Rollout} [rollout]
 * @property {NodeView} [node]
 * @property {Advice} [advice]
 */

/** @typedef {{title: string, text: string, command?: string}} Advice */
/** @typedef {{verb: string, effect: string, command?: string}} Action */
/** @typedef {{name: string, state: string, cause?: string, changing?: boolean, drifted?: boolean, marked?: string}} Cell */

/**
 * @typedef {object} Fleet
 * @property {Advice} [advice]
 * @property {Concern[]} [concerns]
 * @property {boolean} complete
 * @property {Summary[]} [underway]
 * @property {string[]} components
 * @property {string[]} labels
 * @property {string} groupBy
 * @property {string} [selectorError]
 * @property {number} total
 * @property {number} shown
 * @property {Count[]} counts
 * @property {Group[]} [groups]
 */

/** @typedef {{state: string, nodes: number}} Count */
/** @typedef {{value: string, unlabelled?: boolean, cells: Cell[]}} Group */

/**
 * @typedef {object} Concern
 * @property {string} look
 * @property {string} title
 * @property {string} [config]
 * @property {string} component
 * @property {string[]} [nodes]
 * @property {number} [nodeCount]
 * @property {string} [message]
 * @property {string} [since]
 */

/**
 * @typedef {object} Summary
 * @property {string} name
 * @property {string} component
 * @property {string} look
 * @property {'Progressing' | 'Complete' | 'Stalled' | 'Degraded'} phase
 * @property {string} reason
 * @property {string} message
 * @property {string} [stage]
 * @property {string} [waitingUntil]
 * @property {number} selected
 * @property {number} updated
 * @property {number} inFlight
 * @property {number} failed
 * @property {number} waiting
 * @property {{nodeName: string, reason?: string, message?: string, time?: string, outdated?: boolean}[]} [failures]
 */

/**
 * @typedef {object} RolloutDetails
 * @property {{clusterConfigName: string, path: string, nodeCount: number, sampleNodeNames?: string[]}[]} [conflicts]
 * @property {{node: string, text: string}[]} [permitNotes]
 * @property {{name: string, value: string}[]} settings
 * @property {string[]} [together]
 * @property {Stage[]} [stages]
 * @property {{nodes: string[], until?: string}} [canaries]
 * @property {Change} [change]
 * @property {Revision[]} [revisions]
 * @property {Action[]} [actions]
 */

/** @typedef {Summary & RolloutDetails} Rollout */
/** @typedef {{name: string, state: 'Done' | 'Current' | 'Waiting' | 'Stopped' | 'Ahead', gates?: string[], updated: number, cells?: Cell[]}} Stage */
/** @typedef {{number: number, name: string, time: string, cause?: string, tags?: string[]}} Revision */
/** @typedef {Revision & {current?: boolean, against?: number, diff: string}} Change */

/**
 * @typedef {object} NodeView
 * @property {string} name
 * @property {string} state
 * @property {string[]} [labels]
 * @property {Incident[]} [incidents]
 * @property {Component[]} [components]
 * @property {Maintenance} [maintenance]
 * @property {Timeline} history
 */

/**
 * @typedef {object} Incident
 * @property {string} component
 * @property {boolean} [over]
 * @property {string} error
 * @property {string} [time]
 * @property {boolean} [certain]
 * @property {{config: string, change?: Change, undo?: Action}[]} [suspects]
 */

/**
 * @typedef {object} Component
 * @property {string} name
 * @property {string} state
 * @property {string[]} [causes]
 * @property {Value[]} [values]
 * @property {string} [config]
 * @property {{name: string, revision: string, priority: number}[]} [sources]
 * @property {{config: string, reason: string}[]} [notSelecting]
 * @property {boolean} checksDrift
 * @property {{resource: string, message?: string, diff?: string}[]} [differences]
 * @property {number} repairs
 */

/** @typedef {{path: string, value?: string, deleted?: boolean, conflict?: boolean, byDefault?: boolean, setBy?: Setting[], overrode?: Setting[]}} Value */
/** @typedef {{config: string, value: string, expression?: string}} Setting */

/**
 * @typedef {object} Maintenance
 * @property {boolean} ready
 * @property {boolean} cordoned
 * @property {string} [foreign]
 * @property {boolean} permitsKnown
 * @property {{components: string[] | null, reason: string, message: string, since?: string}} [permit]
 * @property {string} [off]
 */

/** @typedef {{events?: HistoryEvent[], notes?: string[], command?: string}} Timeline */

/**
 * @typedef {object} HistoryEvent
 * @property {string} from
 * @property {string} component
 * @property {string} result
 * @property {string} [reason]
 * @property {{name: string, configName: string, changeCause?: string, gone?: boolean}[]} [gained]
 * @property {string[]} [lost]
 */

export {};
