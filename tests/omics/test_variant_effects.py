"""Which variants count, in the words of each annotation tool."""

import pandas as pd
import pytest

import pylorus
from pylorus import PylorusError
from pylorus.omics.effects import alters_protein

ALTERING = (
    "Missense_Mutation | Frame_Shift_Del | In_Frame_Ins | Splice_Site | Translation_Start_Site | "
    "splice_region_variant,missense_variant | stop_gained&NMD_transcript_variant | "
    "splice_donor_variant | disruptive_inframe_deletion | nonsynonymous SNV | stoploss | "
    "nonframeshift deletion | splicing | MISSENSE | START_CODON_SNP | p.Arg175His | p.(R213*) | "
    "E164Rfs*22 | X125_splice | M1? | E746_A750del | ENSP00000269305.4:p.Arg248Gln"
)
HARMLESS = (
    "Silent | 3'UTR | 5'Flank | Splice_Region | splice_donor_5th_base_variant&intron_variant | "
    "5_prime_UTR_premature_start_codon_gain_variant | start_retained_variant | synonymous SNV | "
    "UTR3 | ncRNA_splicing | upstream;downstream | THREE_PRIME_UTR | p.T125= | p.Thr125%3D | "
    "p.Thr125Thr | *394*"
)
UNKNOWN = "unknown | exonic | coding_sequence_variant | SNP | p.? | c.524G>A | intron,odd | failed"


@pytest.mark.parametrize(("words", "meant"), [(ALTERING, True), (HARMLESS, False), (UNKNOWN, None)])
def test_each_tools_words(words, meant):
    assert [each for each in words.split(" | ") if alters_protein(each) is not meant] == []


def maf(*rows):
    columns = ["Hugo_Symbol", "Tumor_Sample_Barcode", "Variant_Classification", "HGVSp_Short"]
    return pd.DataFrame(rows, columns=columns)


def test_an_unknown_class_is_named_and_decides_no_label():
    result = pylorus.labels(
        maf(
            ("TP53", "a", "odd", ""),
            ("TP53", "b", "odd", "p.R175H"),
            ("TP53", "c", "odd", ""),
            ("ATM", "c", "stopgain", ""),
            ("TP53", "d", "UTR5", ""),
        )
    )
    assert result.table["p53"].tolist() == [None, "altered", "altered", "unaltered"]
    assert result.table["p53_evidence"][0] == "effect unknown: TP53 'odd'"
    assert result.table["pten"].tolist() == ["unaltered"] * 4
    assert "alter the protein: 'odd' (2)" in result.summary


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("ENSG00000141510", "a", "Missense_Mutation", ""), "named by their symbols"),
        (("TP53", "", "Missense_Mutation", ""), "has no sample"),
    ],
)
def test_a_maf_that_would_hide_mutations_is_refused(row, message):
    with pytest.raises(PylorusError, match=message):
        pylorus.labels(maf(row))


def test_the_words_of_a_matrix():
    meant = {
        "altered": ["R175H (driver)", "Mutant", "1E+00", "Multi_Hit", "Silent;Nonsense_Mutation"],
        "unaltered": ["no alteration", "not mutated", "0,0", "N", "WT.", "Intron"],
        None: ["failed", "AMP", "not profiled"],
    }
    cells = [(cell, label) for label, some in meant.items() for cell in some]
    samples = [f"study:s{number:02}" for number in range(len(cells))]
    matrix = pd.DataFrame({"studyID:sampleId": samples, "TP53": [cell for cell, _ in cells]})
    table = pylorus.labels(matrix).table
    assert table["p53"].tolist() == [label for _, label in cells]
    assert table["patient"][0] == "s00"


def test_copy_number_as_cbioportal_gives_it_and_as_a_count_of_copies():
    samples = [f"s{number:02}" for number in range(20)]
    mutations = maf(*(("TTN", name, "Silent", "") for name in samples))

    def labelled(first, rest):
        copies = pd.DataFrame({"sample": samples, "PTEN": [first] + [rest] * 19})
        return pylorus.labels(mutations, copies).table["pten"].tolist()

    assert labelled(-1.5, -1) == ["altered"] + ["unaltered"] * 19
    with pytest.raises(PylorusError, match="seems to count copies"):
        labelled(0, 2)
