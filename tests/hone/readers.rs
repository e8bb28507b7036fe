//! `hone read` gives the whole text of a PDF or an Office document, and marks whatever it leaves out.

use std::io::Write;
use std::process::Command;

use rust_xlsxwriter::{Chart, ChartType, Format, Note, Workbook};
use serde_json::{Value, json};

use crate::support::{FakeModel, Project, assert_contains, calls, says};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
const OOXML: &str = "http://schemas.openxmlformats.org";

fn read_fixture(fixture: &str) -> String {
    Project::empty().ok(&format!("read {FIXTURES}/documents/{fixture}"))
}

/// Builds a PDF from the content stream of each page. The file has no cross-reference table, since the PDF library
/// finds the objects without one.
fn pdf(pages: &[&str], annotations: &str) -> String {
    let font = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >> >> >>";
    let kids = String::from_iter((0..pages.len()).map(|page| format!("{} 0 R ", 10 + 2 * page)));
    let mut file = format!(
        "%PDF-1.4\n1 0 obj << /Type /Catalog /Pages 2 0 R >> endobj\n2 0 obj << /Type /Pages /Kids [{kids}] /Count {} >> endobj\n",
        pages.len()
    );
    for (page, content) in pages.iter().enumerate() {
        let page_id = 10 + 2 * page;
        let content_id = page_id + 1;
        file += &format!(
            "{page_id} 0 obj << /Type /Page /Parent 2 0 R /MediaBox [0 0 300 300] {font} /Annots [{annotations}] /Contents {content_id} 0 R >> endobj\n"
        );
        file += &format!("{content_id} 0 obj << /Length {} >> stream\n{content}\nendstream endobj\n", content.len());
    }
    file + "trailer << /Root 1 0 R >>\n%%EOF\n"
}

/// This content stream draws one picture over the whole page, and no text.
const SCAN: &str = "q 300 0 0 300 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G /F /AHx ID 00ff ff00> EI Q";

/// Writes an Office document, which is a zip file of XML parts.
fn write_package(project: &Project, name: &str, parts: &[(&str, String)]) {
    let mut zip = zip::ZipWriter::new(std::fs::File::create(project.root.join(name)).unwrap());
    for (part, xml) in parts {
        zip.start_file(*part, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
}

/// Returns a `.rels` part with these kinds of relationship and their targets. Each kind also serves as the id.
fn relationships(targets: &[(&str, &str)]) -> String {
    let relationship = |(kind, target): &(&str, &str)| {
        format!(
            r#"<Relationship Id="{kind}" Type="{OOXML}/officeDocument/2006/relationships/{kind}" Target="{target}"/>"#
        )
    };
    format!(
        r#"<Relationships xmlns="{OOXML}/package/2006/relationships">{}</Relationships>"#,
        String::from_iter(targets.iter().map(relationship))
    )
}

#[test]
fn pdfs_are_read_as_they_look() {
    for (fixture, text) in [
        ("pdf-width-ranges.pdf", "The deposit of 1450 pounds is payable on Monday."),
        ("pdf-landscape.pdf", "Item Count Price\nHinge 12 340\nBracket 7 85"),
        ("pdf-right-to-left.pdf", "موعد التسليم غدا"),
        ("pdf-cjk-font.pdf", "合同将于六月到期"),
        ("pdf-password.pdf", "it has a password"),
        ("pdf-form.pdf", "1875.40"),
    ] {
        assert_contains(read_fixture(fixture).replace("\n\n", "\n"), text);
    }
}

#[test]
fn the_way_that_a_pdf_draws_its_words_does_not_show() {
    let project = Project::empty();
    let cases = [
        ("BT /F 10 Tf 2 Tc 20 200 Td (Spaced letters) Tj ET", "Spaced letters"),
        ("BT /F 10 Tf 20 200 Td (Bold) Tj 0.3 0 Td (Bold) Tj ET", "]\nBold\n"),
        ("BT /F 10 Tf 120 200 Td (second) Tj -100 0 Td (first) Tj ET", "first second"),
        ("BT /F 10 Tf 20 200 Td [(ab) -556 (t)] TJ 0 -20 Td (next) Tj 11.12 20 Td (o) Tj ET", "abot\n"),
        ("BT /F 10 Tf 20 200 Td [(1) -300 (2) -300 (3) -300 (4)] TJ ET", "1 2 3 4"),
        ("BT /F 10 Tf 20 200 Td (1450) Tj /F 6 Tf 4 Ts (7) Tj ET", "1450^7"),
        ("BT 0 Ts /F 10 Tf 20 200 Td (H) Tj /F 6 Tf -2 Ts (2) Tj /F 10 Tf 0 Ts (O) Tj ET", "H_2 O"),
        ("BT /F 10 Tf 3 Tc 20 200 Td (xxoxxo) Tj ET", "x x o x x o"),
        ("BT /F 10 Tf 20 200 Td [(M\\250) 444 (uller)] TJ ET", "Müller"),
        ("BT /F 10 Tf 0 1 -1 0 50 20 Tm (Up the side) Tj ET", "Up the side"),
        ("BT /F 10 Tf 20 200 Td (depo-) Tj 0 -12 Td (sit) Tj ET", "deposit"),
        ("BT /F 10 Tf 20 200 Td /Span << /ActualText (fee) >> BDC (xyz) Tj EMC ET", "]\nfee\n"),
    ];
    project.write("a.pdf", &pdf(&cases.map(|(content, _)| content), ""));
    let text = project.ok("read a.pdf");
    for (_, expected) in cases {
        assert_contains(&text, expected);
    }

    let annotations = "<< /Subtype /Text /T (Legal) /Contents (Too high.) >> \
                       << /Subtype /Widget /Parent << /FT /Btn /T (Agreed) /V /Yes >> >> \
                       << /Subtype /Widget /FT /Tx /T (City) /V <FEFF004B00F6006C006E> >>";
    let (any_page, _) = cases[0];
    project.write("b.pdf", &pdf(&[any_page], annotations));
    assert_contains(project.ok("read b.pdf"), "[comment by Legal: Too high.]\n[field Agreed: Yes]\n[field City: Köln]");
}

#[test]
fn a_scan_says_that_it_is_one_and_goes_as_a_picture_to_a_model_that_sees() {
    for (settings, pictures) in [("sees: true", 4), ("", 0)] {
        let model = FakeModel::new(|request| match request.turn() {
            0 => calls("read", json!({"file_path": "scan.pdf"})),
            _ => says("Done."),
        });
        let project = Project::with_model(&model, &format!("context: 200000, {settings}"), "");
        let small_picture = SCAN.replace("300 0 0 300", "90 0 0 90");
        let text_page =
            format!("BT /F 10 Tf 20 200 Td (Before) Tj ET {small_picture} BT /F 10 Tf 20 100 Td (After) Tj ET");
        project.write("docs/scan.pdf", &pdf(&[&text_page, SCAN, SCAN, SCAN, SCAN, SCAN], ""));
        project.ok("solve tasks.jsonl --files docs");
        let last = model.requests().pop().unwrap();
        assert_contains(last.text(), "Before\n[picture]\nAfter\n\n[page 2 is a scan");
        assert_eq!(last.body.to_string().matches("data:image/png;base64,").count(), pictures);
        assert_eq!(last.text().contains("to see page 6 and those after it, read again with offset 10"), pictures > 0);
        assert_contains(project.json("index docs --name n")["skipped"][0].as_str().unwrap(), "page 2 is a scan");
    }
}

#[test]
fn word_files_keep_their_equations_numbers_comments_and_changes() {
    assert_contains(read_fixture("docx-equation.docx"), "Solve 3x+4=19 for x.");
    assert_contains(read_fixture("comment.docx"), "Client wants ninety.");
    let clauses = read_fixture("docx-clause-numbers.docx");
    for number in ["1.1", "2.1", "2.2"] {
        assert_contains(&clauses, number);
    }

    let project = Project::empty();
    let namespaces =
        format!(r#"xmlns:w="{OOXML}/wordprocessingml/2006/main" xmlns:m="{OOXML}/officeDocument/2006/math""#);
    let text_run = |text: &str| format!("<w:r><w:t>{text}</w:t></w:r>");
    let body = [
        text_run("Pay in "),
        "<w:del><w:r><w:delText>30 &amp; more</w:delText></w:r></w:del>".into(),
        format!("<w:ins>{}</w:ins>", text_run("60")),
        text_run(" days, for 10"),
        r#"<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>2</w:t></w:r>"#.into(),
        "<w:r><w:t> non</w:t><w:noBreakHyphen/><w:t>stop a_b*c </w:t></w:r>".into(),
        "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
            .into(),
    ];
    write_package(
        &project,
        "a.docx",
        &[
            ("_rels/.rels", relationships(&[("officeDocument", "word/document.xml")])),
            ("word/_rels/document.xml.rels", relationships(&[("header", "header1.xml")])),
            ("word/header1.xml", format!("<w:hdr {namespaces}><w:p>{}</w:p></w:hdr>", text_run("Draft &lt;3"))),
            (
                "word/document.xml",
                format!("<w:document {namespaces}><w:body><w:p>{}</w:p></w:body></w:document>", body.concat()),
            ),
        ],
    );
    let expected = "[header: Draft <3]\n\nPay in [deleted: 30 & more][inserted: 60] days, for 10^2 non-stop a_b*c $\\frac{1}{2}$\n";
    assert_eq!(project.ok("read a.docx"), expected);
}

#[test]
fn slides_and_sheets_keep_their_comments() {
    let project = Project::empty();
    let namespaces = format!(
        r#"xmlns:p="{OOXML}/presentationml/2006/main" xmlns:a="{OOXML}/drawingml/2006/main" xmlns:r="{OOXML}/officeDocument/2006/relationships""#
    );
    let shape = "<p:sp><p:txBody><a:p><a:r><a:t>Growth slowed</a:t></a:r></a:p></p:txBody></p:sp>";
    write_package(
        &project,
        "a.pptx",
        &[
            ("_rels/.rels", relationships(&[("officeDocument", "ppt/presentation.xml")])),
            (
                "ppt/_rels/presentation.xml.rels",
                relationships(&[("slide", "slides/s.xml"), ("commentAuthors", "authors.xml")]),
            ),
            (
                "ppt/presentation.xml",
                format!(
                    r#"<p:presentation {namespaces}><p:sldIdLst><p:sldId id="256" r:id="slide"/></p:sldIdLst></p:presentation>"#
                ),
            ),
            (
                "ppt/authors.xml",
                format!(r#"<p:cmAuthorLst {namespaces}><p:cmAuthor id="0" name="Finance"/></p:cmAuthorLst>"#),
            ),
            (
                "ppt/slides/s.xml",
                format!(r#"<p:sld {namespaces} show="0"><p:cSld><p:spTree>{shape}</p:spTree></p:cSld></p:sld>"#),
            ),
            ("ppt/slides/_rels/s.xml.rels", relationships(&[("comments", "../comments.xml")])),
            (
                "ppt/comments.xml",
                format!(r#"<p:cmLst {namespaces}><p:cm authorId="0"><p:text>Source?</p:text></p:cm></p:cmLst>"#),
            ),
        ],
    );
    assert_eq!(project.ok("read a.pptx"), "[slide 1, hidden]\n\nGrowth slowed\n\n[comment by Finance: Source?]\n");

    let mut workbook = Workbook::new();
    let mut chart = Chart::new(ChartType::Bar);
    chart.add_series().set_values("Sheet1!$A$1:$A$1");
    let note = Note::new("Check this.").set_author("Audit").add_author_prefix(false);
    let first_sheet = workbook.add_worksheet();
    first_sheet.write(0, 0, 7).unwrap();
    first_sheet.insert_note(0, 0, &note).unwrap();
    first_sheet.insert_chart(3, 3, &chart).unwrap();
    let percent = Format::new().set_num_format("0%");
    workbook.add_worksheet().write_with_format(0, 0, 0.15, &percent).unwrap();
    workbook.save(project.root.join("a.xlsx")).unwrap();
    assert_contains(project.ok("read a.xlsx"), "A1: 0.15 (shown as 15%)");
    assert_contains(project.ok("read a.xlsx"), "A1: 7\nA1: [comment by Audit: Check this.]\n[chart]");
}

#[test]
fn an_index_of_format_1_ranks_and_only_its_documents_are_read_again() {
    let project = Project::scripted("true", "", "");
    let archive = format!("{FIXTURES}/projects/corpus-format-1.tar.gz");
    let status =
        Command::new("tar").args(["--no-same-owner", "-xzf", &archive]).current_dir(&project.root).status().unwrap();
    assert!(status.success());
    project.write("queries.jsonl", "{\"text\": \"brass hinges\"}\n{\"text\": \"deposit\"}\n");
    let ranked = || -> Vec<Value> {
        let printed = project.ok("rank queries.jsonl --corpus notes");
        printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["documents"].clone()).collect()
    };
    assert_eq!(ranked(), [json!(["hinge.txt"]), json!([])]);
    let indexed = project.json("index docs --name notes");
    assert_eq!(indexed["files_read"], 1);
    assert_eq!(indexed["files_unchanged"], 2);
    assert_eq!(ranked(), [json!(["hinge.txt"]), json!(["deposit.pdf"])]);

    project.write("docs/tower.txt", "東京タワーは赤い。");
    project.write("queries.jsonl", r#"{"text": "タワー"}"#);
    project.ok("index docs --name notes");
    assert_eq!(ranked(), [json!(["tower.txt"])]);
}

#[test]
#[ignore = "needs LibreOffice"]
fn comments_and_changes_survive_an_office_programs_other_formats() {
    let project = Project::empty();
    for format in ["odt", "docx", "doc", "rtf"] {
        let arguments = ["--headless", "--convert-to", format, &format!("{FIXTURES}/documents/comment.docx")];
        crate::outside::run_to_success(
            Command::new("soffice")
                .args(arguments)
                .env("HOME", project.temp_dir())
                .env_remove("XDG_CONFIG_HOME")
                .current_dir(&project.root),
        );
        let expected =
            if ["odt", "docx"].contains(&format) { "Client wants ninety.]" } else { "[not shown: any comments" };
        assert_contains(project.ok(&format!("read comment.{format}")), expected);
    }
}
