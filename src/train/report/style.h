#pragma once

#include <string_view>

namespace bivy::train {

inline constexpr std::string_view kReportStyle = R"(
:root { color-scheme: light dark; --ink: #1c2430; --soft: #5b6676; --line: #e2e6ec; --page: #f6f7f9; --card: #fff; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ee; --soft: #9aa5b4; --line: #2e3642; --page: #12161c; --card: #1b212a; }
}
.c0, .running { --c: #2f7ed8; } .c1, .stopped { --c: #d9730d; } .c2, .done { --c: #1f9468; } .failed { --c: #d13b3b; }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page); max-width: 1200px;
       margin: auto; padding: 20px; overflow-wrap: anywhere; }
h1 { font-size: 26px; margin: 0; } h2 { font-size: 18px; margin: 26px 0 10px; }
.status { font-size: 14px; vertical-align: middle; color: #fff; background: var(--c); border-radius: 12px; padding: 3px 11px; }
.soft, th, dt { color: var(--soft); font-weight: 400; } p { margin: 6px 0 12px; }
dl { display: flex; flex-wrap: wrap; gap: 10px; margin: 12px 0; } dl div { flex: 1 0 105px; }
dt { font-size: 13px; } dd { margin: 0; font-size: 22px; font-weight: 600; white-space: nowrap; }
figure, dl div, .card, .verdict { background: var(--card); border: 1px solid var(--line); border-radius: 8px;
                                  padding: 10px 14px; margin: 0; overflow-x: auto; }
figure + .card { margin-top: 10px; } .verdict { border-left: 4px solid var(--c); margin: 10px 0; white-space: pre-wrap; }
.figures { display: grid; gap: 10px; grid-template-columns: repeat(auto-fit, minmax(min(340px, 100%), 1fr)); }
svg { display: block; width: 100%; max-height: 300px; } text { fill: var(--soft); font-size: 11.5px; }
text:not([text-anchor]) { text-anchor: middle; }
polyline { fill: none; stroke: var(--c); stroke-width: 1.8; stroke-linejoin: round; } circle { fill: var(--c); }
.cloud { fill-opacity: 0.35; } .grid { stroke: var(--line); }
.guide { stroke: var(--soft); stroke-width: 1; stroke-dasharray: 3 4; }
.key { font-size: 13px; color: var(--soft); white-space: nowrap; }
.key::before { content: ""; display: inline-block; width: 10px; height: 10px; border-radius: 2px; background: var(--c);
               margin: 0 5px 0 14px; }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums; }
td, th { text-align: left; vertical-align: top; padding: 4px 14px 4px 0; overflow-wrap: break-word; }
.card tr + tr { border-top: 1px solid var(--line); }
.confusion { margin-top: 10px; font-size: 12.5px; } .confusion :is(td, th) { text-align: center; padding: 0.5em 3px; }
.bar { display: flex; height: 14px; margin-top: 3px; min-width: 30vw; } .bar i { background: var(--c); }
)";

}  // namespace bivy::train
