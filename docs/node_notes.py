"""What a node's help page says beyond its description and tooltips, in Markdown."""

PREVIEW = (
    "To watch it sample, set **Live preview method** to `auto` in ComfyUI's settings, where it is off by default. "
    "The preview shows four of the frames in between, in reading order."
)
PREFIX = (
    "`filename_prefix` may hold folders, and ComfyUI's `%year%`, `%month%` and `%day%`. Each file gets a new number. "
    "A drive, a colon, `..` and an absolute path are refused."
)

NOTES = {
    "InbetweenTransition": PREVIEW,
    "InbetweenSaveClip": PREFIX,
    "InbetweenSaveLora": PREFIX,
    "InbetweenSavePlan": PREFIX,
    "InbetweenKeyframeClip": PREVIEW,
    "InbetweenJoinVideos": f"{PREVIEW}\n\n{PREFIX}",
    "InbetweenBidirectionalSampler": PREVIEW,
    "InbetweenWritePlan": """\
```
# A note, which is ignored
0-40%: a hand opens the door
40-100%: the hand puts the box inside
```

The timeline edits that same text:

- Drag the end of a bar, or use the arrow keys on it. The step that meets it follows, unless you hold Shift.
- Retype a step under its bar. **+** splits it in two, and **×** removes it.
- **Take over the planner's plan** copies in the plan of the nearest Transition Planner that has run. This node then
  feeds whatever the planner's `plan` fed.
- Ctrl+Z, outside a text box, undoes any of these.

Text that is not a plan is left alone, and the reason appears in place of the bars.""",
    "InbetweenTransitionPlanner": (
        "To change the plan, run the graph once, add a Write Plan node and press **Take over the planner's plan**."
    ),
    "InbetweenPlanFeatures": (
        "Features belong to one plan. After you edit the planner's plan, connect this node in place of the "
        "planner's `features`."
    ),
}
