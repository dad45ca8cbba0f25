"""Passes that rewrite a graph while it is compiled."""

from ge.passes._editing import (
    FuseCheckResult,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    can_fuse,
    infer_shape,
    report_fuse,
)
from ge.passes._expressions import PatternInputs
from ge.passes._kinds import DecomposePass, FusionBasePass, PatternFusionPass
from ge.passes._lent import MatchResult, NodeIo, PassContext
from ge.passes._patterns import (
    Pattern,
    PatternMatcherConfig,
    PatternMatcherConfigBuilder,
    any_of,
    create_pattern,
    create_replacement,
    optional,
    pattern,
)
from ge.passes._registry import (
    PassDescriptor,
    PassStage,
    clear_registered_passes,
    get_registered_pass_by_descriptor_key,
    get_registered_pass_dicts,
    get_registered_passes,
    register_decompose_pass,
    register_fusion_pass,
)

__all__ = [
    "DecomposePass",
    "FuseCheckResult",
    "FusionBasePass",
    "MatchResult",
    "NodeIo",
    "PassContext",
    "PassDescriptor",
    "PassStage",
    "Pattern",
    "PatternFusionPass",
    "PatternInputs",
    "PatternMatcherConfig",
    "PatternMatcherConfigBuilder",
    "SubgraphBoundary",
    "SubgraphInput",
    "SubgraphOutput",
    "SubgraphRewriter",
    "any_of",
    "can_fuse",
    "clear_registered_passes",
    "create_pattern",
    "create_replacement",
    "get_registered_pass_by_descriptor_key",
    "get_registered_pass_dicts",
    "get_registered_passes",
    "infer_shape",
    "optional",
    "pattern",
    "register_decompose_pass",
    "register_fusion_pass",
    "report_fuse",
]
